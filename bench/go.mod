module github.com/contrailmq/contrail/bench

go 1.26.0
