"""Where networks run: ONNX Runtime on the CPU or on CUDA, and TensorRT."""
