// RUN: %diagnose

func.func @items_not_constant(%n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected positive constants as counts of items, found one that is not a det.constant
  det.launch %g < %n items(%i < %n) {}
  func.return
}

// -----

func.func @no_items(%n: index) {
  %c0 = det.constant 0 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected positive constants as counts of items, found 0
  det.launch %g < %n items(%i < %c0) {}
  func.return
}

// -----

func.func @too_many_items(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected at most 1024 items in a group, found 32768
  det.launch %g < %n items(%i < %c32, %j < %c32, %k < %c32) {}
  func.return
}

// -----

func.func @dynamic_shared(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected a static shape to share, found memref<?xi8>
  det.launch %g < %n items(%i < %c32) shared(%t : memref<?xi8>) {}
  func.return
}

// -----

func.func @too_much_shared(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected at most 232448 shared bytes, found 232449
  det.launch %g < %n items(%i < %c32) shared(%s : memref<227x1024xi8>, %t : memref<1xi8>) {}
  func.return
}

// -----

func.func @nested(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected no launch or transfer in a launch, found the det.launch at
  det.launch %g < %n items(%i < %c32) {
    det.launch %h < %n items(%j < %c32) {}
  }
  func.return
}

// -----

func.func @launch_in_a_callee(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected no launch or transfer in a launch, found the det.launch at
  det.launch %g < %n items(%i < %c32) {
    func.call @inner(%n) : (index) -> ()
  }
  func.return
}

func.func private @inner(%n: index) {
  %c1 = det.constant 1 : index
  det.launch %g < %n items(%i < %c1) {}
  func.return
}

// -----

func.func @transfer_inside(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected no launch or transfer in a launch, found the det.download at
  det.launch %g < %n items(%i < %c32) {
    %y = det.download %x : memref<?x64xi32>
  }
  func.return
}

// -----

func.func @barrier_outside(%n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.barrier: expected det.launch around it, found func.func
  det.barrier
  func.return
}

// -----

func.func @barrier_in_parallel(%n: index) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) {
    det.parallel %j < %n {
      // CHECK: :[[# @LINE + 1]]:7: error: det.barrier: expected det.launch around it, found det.parallel
      det.barrier
    }
  }
  func.return
}

// -----

func.func @count_varies(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected all items to reach the det.barrier at {{.*}} together, found that the det.for at {{.*}} depends on the item
  det.launch %g < %n items(%i < %c32) {
    det.for %j < %i { det.barrier }
  }
  func.return
}

// -----

func.func @varies_in_a_later_iteration(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected all items to reach the det.barrier at
  det.launch %g < %n items(%i < %c32) {
    %r = det.for %j < %n carry(%count = %n : index) {
      det.for %k < %count { det.barrier }
      det.yield %i : index
    }
  }
  func.return
}

// -----

func.func @varies_by_a_branch(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected all items to reach the det.barrier at
  det.launch %g < %n items(%i < %c32) {
    %low = det.cmpi slt, %i, %n : index
    %count = scf.if %low -> (index) { scf.yield %n : index } else { scf.yield %g : index }
    det.for %k < %count { det.barrier }
  }
  func.return
}

// -----

func.func @varies_through_own_memory(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected all items to reach the det.barrier at
  det.launch %g < %n items(%i < %c32) {
    %own = det.alloc() : memref<index>
    det.store %i, %own[] : memref<index>
    %count = det.load %own[] : memref<index>
    det.for %k < %count { det.barrier }
  }
  func.return
}

// -----

func.func @while_varies(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected all items to reach the det.barrier at {{.*}} together, found that the scf.while at
  det.launch %g < %n items(%i < %c32) {
    scf.while () : () -> () {
      det.barrier
      %low = det.cmpi slt, %i, %n : index
      scf.condition(%low)
    } do {
      scf.yield
    }
  }
  func.return
}

// -----

func.func @own_buffer_across(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected only buffers from outside to live across a collective op, found memref<index> from the det.alloc at
  det.launch %g < %n items(%i < %c32) {
    %own = det.alloc() : memref<index>
    det.barrier
    det.store %i, %own[] : memref<index>
  }
  func.return
}

// -----

func.func @group_for_uses_the_item(%n: index) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected the same operands in every item for the det.group_for at {{.*}}, found one that varies
  det.launch %g < %n items(%i < %c32) {
    det.group_for %k < %c32 { %sum = det.addi %k, %i : index }
  }
  func.return
}

// -----

func.func @copy_index_varies(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  // CHECK: :[[# @LINE + 1]]:3: error: det.launch: expected the same operands in every item for the det.group_load at
  det.launch %g < %n items(%i < %c32) shared(%t : memref<2x64xi32>) {
    det.group_load %x[%i, %n] to %t[] : memref<?x64xi32>, memref<2x64xi32>
  }
  func.return
}

// -----

func.func @copy_does_not_divide(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) shared(%t : memref<72xi32>) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.group_load: expected a whole number of elements for each item, found 72/32 = 2.25
    det.group_load %x[%g, %n] to %t[] : memref<?x64xi32>, memref<72xi32>
  }
  func.return
}

// -----

func.func @copy_strided(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) shared(%t : memref<2x32xi32>) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.group_store: expected a contiguous box, found [2, 32] with strided rows in memref<?x64xi32>
    det.group_store %x[%g, %n] from %t[] : memref<?x64xi32>, memref<2x32xi32>
  }
  func.return
}

// -----

func.func @copy_of_no_tile(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) shared(%t : memref<32xi32>) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.group_load: expected a tile of 1 to 2 dimensions, found 0
    det.group_load %x[%g, %n] to %t[%g] : memref<?x64xi32>, memref<32xi32>
  }
  func.return
}

// -----

func.func @tile_not_shared(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.group_load: expected a tile in a shared buffer, found another buffer
    det.group_load %x[%g, %n] to %x[%g] : memref<?x64xi32>, memref<?x64xi32>
  }
  func.return
}

// -----

func.func @both_shared(%n: index) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) shared(%t : memref<32xi32>) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.group_load: expected a buffer from outside the launch, found one from inside
    det.group_load %t[%g] to %t[] : memref<32xi32>, memref<32xi32>
  }
  func.return
}

// -----

func.func @store_to_a_tensor(%n: index, %x: memref<?x64xi32>) {
  %c32 = det.constant 32 : index
  %y = det.upload %x : memref<?x64xi32>
  // CHECK: :[[# @LINE + 1]]:3: error: det.seal: expected no write to a buffer after it is sealed, found a det.group_store
  %sealed = det.seal(%n) %y : memref<?x64xi32> to tensor<?x64xi32>
  det.launch %g < %n items(%i < %c32) shared(%t : memref<32xi32>) {
    det.group_store %y[%g, %n] from %t[] : memref<?x64xi32>, memref<32xi32>
  }
  func.return
}

// -----

func.func @dot_of_a_partial_run(%n: index) {
  %c48 = det.constant 48 : index
  %a = det.constant 0 : vector<4xi32>
  %b = det.constant 0 : vector<2xi32>
  det.launch %g < %n items(%i < %c48) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.subgroup_dot: expected a multiple of 32 items, found 48
    %d = det.subgroup_dot signed %a, signed %b, %a
  }
  func.return
}
