"""Reading, verifying and printing programs. This file imports nothing, so `text` stays light."""
