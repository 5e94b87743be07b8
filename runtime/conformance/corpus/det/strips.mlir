// A recurrence on each strip of a long vector, whose end is clipped, and both orders of its sum.
!strip = vector<1024xf32>
!part = vector<12xf32>

func.func @main(%x: memref<?xf32>, %steps: memref<?xi32>) -> (memref<?xf32>, memref<?x2xf32>) {
  %size = det.dim %x[0] : memref<?xf32>
  %strips = det.dim %steps[0] : memref<?xi32>
  %y = det.alloc(%size) : memref<?xf32>
  %sums = det.alloc(%strips) : memref<?x2xf32>
  %width = det.constant 1024 : index
  %first = det.constant 0 : index
  %second = det.constant 1 : index
  %trips = det.constant 16 : index
  %none = det.constant 0 : i32
  %many = det.constant 1000 : i32
  %decay = det.constant 0.7 : !strip
  det.parallel %i < %strips {
    %step = det.load %steps[%i] : memref<?xi32>
    %is_forward = det.cmpi sge, %step, %none : i32
    det.assert value "expected a step that is not negative in strip {}" (%i) %is_forward : i1
    %count = det.divsi %many, %step : i32
    %number = det.sitofp %count : i32 to f32
    %start = det.broadcast %number : !strip
    %at = det.muli %i, %width : index
    %input = det.load %x[%at] clip : memref<?xf32>, !strip
    %last = det.for %trip < %trips carry(%state = %start : !strip) {
      %decayed = det.mulf %state, %decay : !strip
      %next = det.addf %decayed, %input : !strip
      det.yield %next : !strip
    }
    det.store %last, %y[%at] clip : memref<?xf32>, !strip
    %head = det.load %x[%at] clip : memref<?xf32>, !part
    %ascending = det.reduce addf ascending %head : !part
    %tree = det.reduce addf tree %head : !part
    det.store %ascending, %sums[%i, %first] : memref<?x2xf32>
    det.store %tree, %sums[%i, %second] : memref<?x2xf32>
  }
  return %y, %sums : memref<?xf32>, memref<?x2xf32>
}
