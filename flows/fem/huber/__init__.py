"""The Huber problem on a distributed mesh: the mesh as plain arrays, the linear solves and Newton's method."""
