"""Speed and accuracy of model folders."""
