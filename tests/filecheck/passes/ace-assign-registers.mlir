// RUN: t81-opt %s -p ace-assign-registers | filecheck %s
// A second run, on the generic form, changes nothing.
// RUN: t81-opt %s -p ace-assign-registers --print-op-generic | t81-opt -p ace-assign-registers | filecheck %s

// A shared zero is repeated, a chain stays in one register, and the input's numbers are ignored.
// CHECK-LABEL: @chains
// CHECK-NEXT: ace.tilezero {ace.tmm = 0 : i64}
// CHECK-NEXT: ace.tilezero {ace.tmm = 1 : i64}
// CHECK-NEXT: det.for
// CHECK-NEXT: ace.bsrmovf %a, %a {ace.bsr = 0 : i64}
// CHECK-NEXT: ace.top4mxhf8ps {{.*}} {ace.tmm = 1 : i64, ace.bsr = 0 : i64}
// CHECK-NEXT: ace.top4bssd {{.*}} {ace.tmm = 0 : i64}
// CHECK-NEXT: det.yield
// CHECK: ace.tcvtrowd2ps {{.*}} {ace.tmm = 1 : i64}
// CHECK-NEXT: ace.vpermb %a, %a{{$}}
func.func @chains(%a: vector<64xi8>, %n: index, %row: i32) {
  %zero = ace.tilezero {ace.tmm = 7}
  %p, %q = det.for %i < %n carry(%s = %zero : !ace.tile, %t = %zero : !ace.tile) {
    %bsr = ace.bsrmovf %a, %a
    %u = ace.top4mxhf8ps %t, %a, %a, %bsr {ace.tmm = 99}
    %v = ace.top4bssd %s, %a, %a {ace.bsr = 0}
    det.yield %v, %u : !ace.tile, !ace.tile
  }
  %floats = ace.tcvtrowd2ps %q, %row
  %bytes = ace.vpermb %a, %a {ace.tmm = 1}
  func.return
}

// CHECK-LABEL: @old_value_is_copied
// CHECK: %old = ace.top4bssd {{.*}} {ace.tmm = 0 : i64}
// CHECK-NEXT: ace.tilezero {ace.tmm = 1 : i64}
// CHECK: det.for
// CHECK: ace.tilemovrow_read %old, {{.*}} {ace.tmm = 0 : i64}
// CHECK-NEXT: ace.tilemovrow_write {{.*}} {ace.tmm = 1 : i64}
// CHECK: %new = ace.top4buud {{.*}} {ace.tmm = 1 : i64}
// CHECK-NEXT: ace.tcvtrowd2ps %old, %row {ace.tmm = 0 : i64}
func.func @old_value_is_copied(%a: vector<64xi8>, %row: i32) {
  %zero = ace.tilezero
  %old = ace.top4bssd %zero, %a, %a
  %new = ace.top4buud %old, %a, %a
  %floats = ace.tcvtrowd2ps %old, %row
  func.return
}

// A new tile takes the register of those that it will meet, and so needs no copy.
// CHECK-LABEL: @arms_agree
// CHECK: scf.if
// CHECK-NEXT: ace.tilezero {ace.tmm = 1 : i64}
// CHECK-NEXT: scf.yield
// CHECK-NEXT: else
// CHECK-NEXT: ace.top4bssd {{.*}} {ace.tmm = 1 : i64}
// CHECK-NEXT: scf.yield
func.func @arms_agree(%a: vector<64xi8>, %restart: i1, %row: i32) {
  %first = ace.tilezero
  %zero = ace.tilezero
  %sum = ace.top4bssd %zero, %a, %a
  %floats = ace.tcvtrowd2ps %first, %row
  %next = scf.if %restart -> (!ace.tile) {
    %fresh = ace.tilezero
    scf.yield %fresh : !ace.tile
  } else {
    %more = ace.top4bssd %sum, %a, %a
    scf.yield %more : !ace.tile
  }
  func.return
}

// CHECK-LABEL: @swap_takes_a_third_register
// CHECK: scf.for
// CHECK: ace.tilemovrow_write {{.*}} {ace.tmm = 2 : i64}
// CHECK: ace.tilemovrow_write {{.*}} {ace.tmm = 1 : i64}
// CHECK: ace.tilemovrow_write {{.*}} {ace.tmm = 0 : i64}
// CHECK-NOT: ace.tilemovrow_write
// CHECK: scf.yield
func.func @swap_takes_a_third_register(%n: index) {
  %zero = ace.tilezero
  %p, %q = scf.for %i = %n to %n step %n iter_args(%s = %zero, %t = %zero) -> (!ace.tile, !ace.tile) {
    scf.yield %t, %s : !ace.tile, !ace.tile
  }
  func.return
}

func.func private @only_scales() {
  %bsr = ace.bsrinit
  func.return
}

// CHECK-LABEL: @tile_outlives_a_call_that_uses_none
// CHECK: ace.tcvtrowd2ps {{.*}} {ace.tmm = 0 : i64}
func.func @tile_outlives_a_call_that_uses_none(%row: i32) {
  %zero = ace.tilezero
  func.call @only_scales() : () -> ()
  %floats = ace.tcvtrowd2ps %zero, %row
  func.return
}
