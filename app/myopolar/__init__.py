"""myopolar: a second opinion on myocardial perfusion studies."""
