"""EM and inference. Only this package knows how the kernels lay out their memory."""
