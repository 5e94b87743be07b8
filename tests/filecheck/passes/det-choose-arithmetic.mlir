// RUN: t81-opt %s -p 'det-choose-arithmetic{%avx2}' -o %t
// RUN: filecheck %s --check-prefixes=CHECK,BYTES < %t
// RUN: %keeps_bits
// RUN: t81-opt %s -p 'det-choose-arithmetic{%baseline}' | filecheck %s --check-prefixes=CHECK,WORDS

!fp4 = memref<1x2x1x16xi8>
!fp6 = memref<1x2x1x24xi8>
!bytes = memref<1x2x1x32xi8>
!scales = memref<1x2x1xi8>
!sums = memref<1x2x2xf32>

// CHECK-LABEL: @main
// BYTES-NEXT: (mxint8, mxfp4) in i16
// WORDS-NEXT: (mxint8, mxfp4) in i32
func.func @main(%a: !bytes, %b: !fp4, %s: !scales) -> !sums {
  %c = det.contract round 32 (mxint8, mxfp4) %a, %s, %b, %s : !bytes, !scales, !fp4, !scales to !sums
  func.return %c : !sums
}

// CHECK-LABEL: @by_format
// BYTES-NEXT: (mxfp6_e2m3, mxfp6_e2m3) in i16
// WORDS-NEXT: (mxfp6_e2m3, mxfp6_e2m3) in i32
// CHECK-NEXT: (mxfp6_e3m2, mxfp6_e3m2) in i32
// CHECK-NEXT: (mxint8, mxint8) in i32
// CHECK-NEXT: (mxfp8_e4m3, mxfp8_e4m3) in i32x2
// CHECK-NEXT: (mxfp8_e5m2, mxfp8_e5m2) in f64x2
func.func @by_format(%six: !fp6, %eight: !bytes, %s: !scales) {
  %e2m3 = det.contract round 32 (mxfp6_e2m3, mxfp6_e2m3) %six, %s, %six, %s : !fp6, !scales, !fp6, !scales to !sums
  %e3m2 = det.contract round 32 (mxfp6_e3m2, mxfp6_e3m2) %six, %s, %six, %s : !fp6, !scales, !fp6, !scales to !sums
  %int8 = det.contract round 32 (mxint8, mxint8) %eight, %s, %eight, %s : !bytes, !scales, !bytes, !scales to !sums
  %e4m3 = det.contract round 32 (mxfp8_e4m3, mxfp8_e4m3) %eight, %s, %eight, %s : !bytes, !scales, !bytes, !scales to !sums
  %e5m2 = det.contract round 32 (mxfp8_e5m2, mxfp8_e5m2) %eight, %s, %eight, %s : !bytes, !scales, !bytes, !scales to !sums
  func.return
}

// E4M3 times E5M2 takes 50 bits, which leaves a double room for a sum of 4 but not of 32.
// CHECK-LABEL: @by_group
// CHECK-NEXT: round 4 (mxfp8_e4m3, mxfp8_e5m2) in f64 %
// CHECK-NEXT: round 32 (mxfp8_e4m3, mxfp8_e5m2) in f64x2
func.func @by_group(%a: !bytes, %s: !scales) {
  %short = det.contract round 4 (mxfp8_e4m3, mxfp8_e5m2) %a, %s, %a, %s : !bytes, !scales, !bytes, !scales to !sums
  %long = det.contract round 32 (mxfp8_e4m3, mxfp8_e5m2) %a, %s, %a, %s : !bytes, !scales, !bytes, !scales to !sums
  func.return
}

// CHECK-LABEL: @exact_choice_stays
// CHECK-NEXT: (mxfp4, mxfp4) in f64 %
func.func @exact_choice_stays(%a: !fp4, %s: !scales) {
  %c = det.contract round 32 (mxfp4, mxfp4) in f64 %a, %s, %a, %s : !fp4, !scales, !fp4, !scales to !sums
  func.return
}
