"""Running a bundle: one interface for both kinds of study."""
