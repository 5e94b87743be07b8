// RUN: t81-opt %s -p ace-assign-registers --split-input-file --verify-diagnostics | filecheck %s

// CHECK: :13:3: error: expected at most 8 live tiles, found 9: %t0 (line 5), %t1 (line 6), {{.*}}, %t8 (line 13)
func.func @nine_tiles(%row: i32) {
  %t0 = ace.tilezero
  %t1 = ace.tilezero
  %t2 = ace.tilezero
  %t3 = ace.tilezero
  %t4 = ace.tilezero
  %t5 = ace.tilezero
  %t6 = ace.tilezero
  %t7 = ace.tilezero
  %t8 = ace.tilezero
  %r0 = ace.tcvtrowd2ps %t0, %row
  %r1 = ace.tcvtrowd2ps %t1, %row
  %r2 = ace.tcvtrowd2ps %t2, %row
  %r3 = ace.tcvtrowd2ps %t3, %row
  %r4 = ace.tcvtrowd2ps %t4, %row
  %r5 = ace.tcvtrowd2ps %t5, %row
  %r6 = ace.tcvtrowd2ps %t6, %row
  %r7 = ace.tcvtrowd2ps %t7, %row
  %r8 = ace.tcvtrowd2ps %t8, %row
  func.return
}

// -----

// CHECK: error: expected a free tile register for a copy, found that %t2 (line 33) is overwritten here and still needed, with %t0 (line 31), {{.*}}, %t7 (line 38) live
func.func @no_room_for_a_copy(%a: vector<64xi8>, %row: i32) {
  %zero = ace.tilezero
  %t0 = ace.tilezero
  %t1 = ace.tilezero
  %t2 = ace.top4bssd %zero, %a, %a
  %t3 = ace.tilezero
  %t4 = ace.tilezero
  %t5 = ace.tilezero
  %t6 = ace.tilezero
  %t7 = ace.tilezero
  %new = ace.top4bssd %t2, %a, %a
  %r0 = ace.tcvtrowd2ps %t0, %row
  %r1 = ace.tcvtrowd2ps %t1, %row
  %r2 = ace.tcvtrowd2ps %t2, %row
  %r3 = ace.tcvtrowd2ps %t3, %row
  %r4 = ace.tcvtrowd2ps %t4, %row
  %r5 = ace.tcvtrowd2ps %t5, %row
  %r6 = ace.tcvtrowd2ps %t6, %row
  %r7 = ace.tcvtrowd2ps %t7, %row
  func.return
}

// -----

// CHECK: error: expected at most 1 live set of block scales, found 2: %first (line {{.*}}), %second (line
func.func @two_sets_of_scales(%a: vector<64xi8>) {
  %first = ace.bsrmovf %a, %a
  %second = ace.bsrinit
  %high = ace.bsrmovh_read %first
  func.return
}

// -----

// CHECK: error: expected each value of the one block scale register to be used up first, found that %outer (line {{.*}}) is overwritten here and still needed
func.func @scales_needed_by_the_next_iteration(%a: vector<64xi8>, %n: index) {
  %outer = ace.bsrmovf %a, %a
  det.parallel %i < %n {
    %inner = ace.bsrmovh_write %outer, %a
  }
  func.return
}

// -----

func.func private @inner() {
  %zero = ace.tilezero
  func.return
}
func.func private @outer() {
  func.call @inner() : () -> ()
  func.return
}
// CHECK: error: expected no live tiles across a call that overwrites the registers, found %kept (line {{.*}}) across @outer
func.func @across_a_call(%row: i32) {
  %kept = ace.tilezero
  func.call @outer() : () -> ()
  %floats = ace.tcvtrowd2ps %kept, %row
  func.return
}

// -----

// CHECK: error: expected !ace.tile only in instructions, loops and branches, found one in 'func.func'
func.func @as_an_argument(%tile: !ace.tile) {
  func.return
}
