"""What a trained model does with new photos: predict, explain, or become an ONNX graph."""
