"""The oracle's PTO machine: cores, their memories, and what each op does to them."""
