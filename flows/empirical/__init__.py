"""Problems on raw samples: pairing, graph total variation and regression."""
