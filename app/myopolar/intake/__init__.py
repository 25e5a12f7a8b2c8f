"""Whatever users send, turned into one validated study or one clear refusal."""
