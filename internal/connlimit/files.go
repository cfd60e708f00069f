package connlimit

// keptFiles covers the store's caches of open files, its segments that await a sync, and the peers'
// connections. A broker that cannot open its next segment has to stop.
const keptFiles = 1024

// shareOf returns how many of a process's files may be connections.
func shareOf(files int) int { return files - min(keptFiles, files/2) }
