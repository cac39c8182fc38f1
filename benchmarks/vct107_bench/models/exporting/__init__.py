"""`export`: writing a classifier as a transformers folder or an ONNX file, which need nothing of ours."""
