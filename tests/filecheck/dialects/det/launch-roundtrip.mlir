// RUN: %roundtrip

func.func @launch(%host: memref<?x?x512xi32>, %n: index, %a: vector<4xi32>, %b: vector<2xi32>) -> tensor<?x?x512xi32> {
  %c1 = det.constant 1 : index
  %c8 = det.constant 8 : index
  %c32 = det.constant 32 : index
  // CHECK: %source = det.upload %host : memref<?x?x512xi32>
  %source = det.upload %host : memref<?x?x512xi32>
  // CHECK-NEXT: det.launch %g < %n items(%i < %c1) {
  // CHECK-NEXT: }
  det.launch %g < %n items(%i < %c1) {}
  // CHECK-NEXT: det.launch %gy < %n, %gx < %c8 items(%y < %c8, %x < %c32) shared(%tile : memref<18x32xi32>, %stages : memref<2x512xi32>) {
  det.launch %gy < %n, %gx < %c8 items(%y < %c8, %x < %c32) shared(%tile : memref<18x32xi32>, %stages : memref<2x512xi32>) {
    %c0 = det.constant 0 : index
    // CHECK: det.group_load %source[%gy, %gx, %c0] to %stages[%c1] : memref<?x?x512xi32>, memref<2x512xi32>
    det.group_load %source[%gy, %gx, %c0] to %stages[%c1] : memref<?x?x512xi32>, memref<2x512xi32>
    // CHECK-NEXT: det.group_for %row < %c8, %column < %c32 {
    det.group_for %row < %c8, %column < %c32 {
      %sample = det.load %source[%gy, %row, %column] : memref<?x?x512xi32>
      det.store %sample, %tile[%row, %column] : memref<18x32xi32>
    }
    // CHECK: det.barrier
    det.barrier
    // CHECK-NEXT: det.group_store %source[%gy, %gx, %c0] from %stages[] : memref<?x?x512xi32>, memref<2x512xi32>
    det.group_store %source[%gy, %gx, %c0] from %stages[] : memref<?x?x512xi32>, memref<2x512xi32>
    // A loop may carry a value that varies beside one that does not.
    %sum, %stage = det.for %k < %n carry(%acc = %a : vector<4xi32>, %s = %c0 : index) {
      // CHECK: %d = det.subgroup_dot signed %a, unsigned %b, %acc
      %d = det.subgroup_dot signed %a, unsigned %b, %acc
      // CHECK-NEXT: %e = det.subgroup_dot unsigned %a, signed %b, %d
      %e = det.subgroup_dot unsigned %a, signed %b, %d
      det.group_load %source[%gy, %k, %c0] to %stages[%s] : memref<?x?x512xi32>, memref<2x512xi32>
      %other = det.subi %c1, %s : index
      det.yield %e, %other : vector<4xi32>, index
    }
  }
  // CHECK: %back = det.download %source : memref<?x?x512xi32>
  %back = det.download %source : memref<?x?x512xi32>
  %result = det.seal(%n, %n) %back : memref<?x?x512xi32> to tensor<?x?x512xi32>
  func.return %result : tensor<?x?x512xi32>
}
