// Passes or fails by itself: `det`'s integers wrap, so they form a ring (docs/numerics.md).
// The rows of %x are a, b and c. It also adds the first two as long numbers, lowest word first.
func.func @main(%x: memref<3x?xi32>) -> memref<?xi32> {
  %count = det.dim %x[1] : memref<3x?xi32>
  %row_a = det.constant 0 : index
  %row_b = det.constant 1 : index
  %row_c = det.constant 2 : index
  %zero = det.constant 0 : i32
  %no_carry = det.constant 0 : i64
  %word_bits = det.constant 32 : i64
  %total = det.alloc(%count) : memref<?xi32>
  det.parallel %i < %count {
    %a = det.load %x[%row_a, %i] : memref<3x?xi32>
    %b = det.load %x[%row_b, %i] : memref<3x?xi32>
    %c = det.load %x[%row_c, %i] : memref<3x?xi32>
    %minus_b = det.subi %zero, %b : i32
    %b_again = det.subi %zero, %minus_b : i32
    %negates = det.cmpi eq, %b_again, %b : i32
    det.assert value "expected -(-b) = b at {}" (%i) %negates : i1
    %difference = det.subi %a, %b : i32
    %sum_with_minus = det.addi %a, %minus_b : i32
    %subtracts = det.cmpi eq, %difference, %sum_with_minus : i32
    det.assert value "expected a - b = a + (-b) at {}" (%i) %subtracts : i1
    %ab = det.muli %a, %b : i32
    %ba = det.muli %b, %a : i32
    %commutes = det.cmpi eq, %ab, %ba : i32
    det.assert value "expected a * b = b * a at {}" (%i) %commutes : i1
    %sum = det.addi %b, %c : i32
    %product = det.muli %a, %sum : i32
    %ac = det.muli %a, %c : i32
    %expanded = det.addi %ab, %ac : i32
    %distributes = det.cmpi eq, %product, %expanded : i32
    det.assert value "expected a * (b + c) = a * b + a * c at {}" (%i) %distributes : i1
    // A compiler that takes overflow for undefined would fold %rises to %is_positive.
    %wide_b = det.extsi %b : i32 to i64
    %wide_c = det.extsi %c : i32 to i64
    %exact = det.addi %wide_b, %wide_c : i64
    %wrapped = det.extsi %sum : i32 to i64
    %overflows = det.cmpi ne, %exact, %wrapped : i64
    %rises = det.cmpi sge, %sum, %b : i32
    %is_positive = det.cmpi sge, %c, %zero : i32
    %turns = det.xori %rises, %is_positive : i1
    %wraps = det.cmpi eq, %overflows, %turns : i1
    det.assert value "expected b + c to wrap at {}" (%i) %wraps : i1
  }
  %carry_out = det.for %i < %count carry(%carry = %no_carry : i64) {
    %a = det.load %x[%row_a, %i] : memref<3x?xi32>
    %b = det.load %x[%row_b, %i] : memref<3x?xi32>
    %wide_a = det.extui %a : i32 to i64
    %wide_b = det.extui %b : i32 to i64
    %both = det.addi %wide_a, %wide_b : i64
    %all = det.addi %both, %carry : i64
    %word = det.trunci %all : i64 to i32
    det.store %word, %total[%i] : memref<?xi32>
    %next = det.shrui %all, %word_bits : i64
    det.yield %next : i64
  }
  return %total : memref<?xi32>
}
