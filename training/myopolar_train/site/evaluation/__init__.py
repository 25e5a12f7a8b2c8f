"""How a bundle does on studies that it was not fitted on."""
