"""Where `myopolar import` finds past studies: in a folder, or at a PACS."""
