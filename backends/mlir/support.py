"""The few routines that the output needs beside the program's own.

An owner is a block of bytes that ends in its count of references. Borrowed memory has an empty one.
Upstream's deallocation passes would not do: they copy a buffer that a function returns again.
"""

ROUTINES = {
    "no_owner": """\
memref.global "private" constant @t81.nothing : memref<0xi8> = dense<>
func.func private @t81.no_owner() -> memref<?xi8> {
  %nothing = memref.get_global @t81.nothing : memref<0xi8>
  %owner = memref.cast %nothing : memref<0xi8> to memref<?xi8>
  func.return %owner : memref<?xi8>
}""",
    "product": """\
func.func private @t81.product(%a: index, %b: index) -> index {
  %most = arith.constant 0x3FFFFFFFFFFFFFFF : i128
  %wide_a = arith.index_castui %a : index to i128
  %wide_b = arith.index_castui %b : index to i128
  %exact = arith.muli %wide_a, %wide_b : i128
  %limited = arith.minui %exact, %most : i128
  %product = arith.index_castui %limited : i128 to index
  func.return %product : index
}""",
    "clear": """\
func.func private @t81.clear(%bytes: memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i8
  %size = memref.dim %bytes, %c0 : memref<?xi8>
  scf.for %i = %c0 to %size step %c1 {
    memref.store %zero, %bytes[%i] : memref<?xi8>
  }
  func.return
}""",
    "allocate": """\
func.func private @t81.allocate(%bytes: index) -> memref<?xi8> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c15 = arith.constant 15 : index
  %words = arith.constant -8 : index
  %padded = arith.addi %bytes, %c15 : index
  %size = arith.andi %padded, %words : index
  %owner = memref.alloc(%size) : memref<?xi8>
  %address = memref.extract_aligned_pointer_as_index %owner : memref<?xi8> -> index
  %exists = arith.cmpi ne, %address, %c0 : index
  cf.assert %exists, "error: expected a buffer that fits in memory, found a larger one [memory]"
  func.call @t81.clear(%owner) : (memref<?xi8>) -> ()
  %references = func.call @t81.count(%owner, %c1) : (memref<?xi8>, index) -> index
  func.return %owner : memref<?xi8>
}""",
    "count": """\
func.func private @t81.count(%owner: memref<?xi8>, %change: index) -> index {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %size = memref.dim %owner, %c0 : memref<?xi8>
  %is_owned = arith.cmpi ne, %size, %c0 : index
  %references = scf.if %is_owned -> index {
    %end = arith.subi %size, %c8 : index
    %count = memref.view %owner[%end][] : memref<?xi8> to memref<index>
    %before = memref.load %count[] : memref<index>
    %after = arith.addi %before, %change : index
    memref.store %after, %count[] : memref<index>
    %is_last = arith.cmpi eq, %after, %c0 : index
    scf.if %is_last {
      memref.dealloc %owner : memref<?xi8>
    }
    scf.yield %after : index
  } else {
    scf.yield %c0 : index
  }
  func.return %references : index
}""",
}

CALLEES = {"allocate": ("clear", "count")}
