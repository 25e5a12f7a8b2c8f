"""What a site does with its own studies: build a cohort, evaluate a bundle, adapt one."""
