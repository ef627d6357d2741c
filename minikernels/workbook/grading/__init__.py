"""`minikernels check`, which marks a class's notebooks and kept projects."""
