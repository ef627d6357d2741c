"""`minikernels lab` and `minikernels doctor`."""
