"""An example support agent in two builds, weak and repaired. Its default model is a scripted stand-in."""
