"""Classifiers that were made elsewhere: transformers, timm, ONNX, a module or a function."""
