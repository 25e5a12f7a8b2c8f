"""A lab's log of reads, in its own columns and words, matched to studies."""
