package server

const PlaceWait = placeWait
