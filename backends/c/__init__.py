"""C for ACE hardware: `det` in GCC's and Clang's vector extensions, and ACE in their intrinsics."""
