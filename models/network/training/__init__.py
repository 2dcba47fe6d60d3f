"""The kernels that give a training step its gradients."""
