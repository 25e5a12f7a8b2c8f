"""myopolar side by side with general model servers, which run in their own environment."""
