"""Values in, a Decision out: no file, git, clock or printing."""
