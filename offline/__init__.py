"""What makes a model: selection, training, clustering, calibration, evaluation and the simulator."""
