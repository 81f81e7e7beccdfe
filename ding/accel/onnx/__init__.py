"""Exports a recorded step to ONNX, and runs it in ONNX Runtime."""
