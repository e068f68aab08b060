"""The way to the robot: the client, the driver's process, the safety logic and the wire."""
