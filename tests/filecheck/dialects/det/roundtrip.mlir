// RUN: %roundtrip

// CHECK-LABEL: @constants(
// CHECK-NEXT: %zero = det.constant 0 : index
// CHECK-NEXT: %ascii = det.constant 65 : i8
// CHECK-NEXT: %wrapped = det.constant -1 : i8
// CHECK-NEXT: %mask = det.constant [1, 0] : vector<2xi1>
// CHECK-NEXT: %tenth = det.constant 0.1 : vector<8xf32>
// CHECK-NEXT: %zeros = det.constant [0.0, -0.0, -0.0] : vector<3xf32>
// CHECK-NEXT: %edges = det.constant [0x7F800001, 0xFF800000, 1.0e-45, 3.4028235e+38, 123456790.0] : tensor<5xf32>
// CHECK-NEXT: %halves = det.constant [0x7C01, 65500.0] : vector<2xf16>
// CHECK-NEXT: %brain = det.constant 0xFF81 : bf16
// CHECK-NEXT: %double = det.constant 1.0e+300 : f64
// CHECK-NEXT: %codes = det.constant [125, 1] : tensor<1x2xf8E5M2>
// CHECK-NEXT: %empty = det.constant [] : tensor<0xi32>
func.func @constants() {
  %zero = det.constant 0 : index
  %ascii = det.constant 65 : i8
  %wrapped = det.constant 255 : i8
  %mask = det.constant [true, false] : vector<2xi1>
  %tenth = det.constant 0.1 : vector<8xf32>
  %zeros = det.constant [0.0, -0.0, -0] : vector<3xf32>
  %edges = det.constant [0x7F800001, 0xFF800000, 0x00000001, 0x7F7FFFFF, 123456792.0] : tensor<5xf32>
  %halves = det.constant [0x7C01, 65504.0] : vector<2xf16>
  %brain = det.constant 0xFF81 : bf16
  %double = det.constant 1.0e+300 : f64
  %codes = det.constant [0x7D, 1] : tensor<1x2xf8E5M2>
  %empty = det.constant [] : tensor<0xi32>
  func.return
}

// CHECK-LABEL: @integers(
// CHECK-NEXT: %addi = det.addi %a, %b : vector<8xi32>
// CHECK-NEXT: %subi = det.subi %a, %b : vector<8xi32>
// CHECK-NEXT: %muli = det.muli %a, %b : vector<8xi32>
// CHECK-NEXT: %divsi = det.divsi %a, %b : vector<8xi32>
// CHECK-NEXT: %divui = det.divui %a, %b : vector<8xi32>
// CHECK-NEXT: %remsi = det.remsi %a, %b : vector<8xi32>
// CHECK-NEXT: %remui = det.remui %a, %b : vector<8xi32>
// CHECK-NEXT: %andi = det.andi %a, %b : vector<8xi32>
// CHECK-NEXT: %ori = det.ori %a, %b : vector<8xi32>
// CHECK-NEXT: %xori = det.xori %a, %b : vector<8xi32>
// CHECK-NEXT: %shli = det.shli %a, %b : vector<8xi32>
// CHECK-NEXT: %shrui = det.shrui %a, %b : vector<8xi32>
// CHECK-NEXT: %shrsi = det.shrsi %a, %b : vector<8xi32>
// CHECK-NEXT: %minsi = det.minsi %a, %b : vector<8xi32>
// CHECK-NEXT: %maxsi = det.maxsi %a, %b : vector<8xi32>
// CHECK-NEXT: %minui = det.minui %a, %b : vector<8xi32>
// CHECK-NEXT: %maxui = det.maxui %a, %b : vector<8xi32>
// CHECK-NEXT: %below = det.cmpi ult, %a, %b : vector<8xi32>
// CHECK-NEXT: %least = det.select %below, %a, %b : vector<8xi32>
func.func @integers(%a: vector<8xi32>, %b: vector<8xi32>) {
  %addi = det.addi %a, %b : vector<8xi32>
  %subi = det.subi %a, %b : vector<8xi32>
  %muli = det.muli %a, %b : vector<8xi32>
  %divsi = det.divsi %a, %b : vector<8xi32>
  %divui = det.divui %a, %b : vector<8xi32>
  %remsi = det.remsi %a, %b : vector<8xi32>
  %remui = det.remui %a, %b : vector<8xi32>
  %andi = det.andi %a, %b : vector<8xi32>
  %ori = det.ori %a, %b : vector<8xi32>
  %xori = det.xori %a, %b : vector<8xi32>
  %shli = det.shli %a, %b : vector<8xi32>
  %shrui = det.shrui %a, %b : vector<8xi32>
  %shrsi = det.shrsi %a, %b : vector<8xi32>
  %minsi = det.minsi %a, %b : vector<8xi32>
  %maxsi = det.maxsi %a, %b : vector<8xi32>
  %minui = det.minui %a, %b : vector<8xi32>
  %maxui = det.maxui %a, %b : vector<8xi32>
  %below = det.cmpi ult, %a, %b : vector<8xi32>
  %least = det.select %below, %a, %b : vector<8xi32>
  func.return
}

// CHECK-LABEL: @floats(
// CHECK-NEXT: %addf = det.addf %a, %b : f32
// CHECK-NEXT: %subf = det.subf %a, %b : f32
// CHECK-NEXT: %mulf = det.mulf %a, %b : f32
// CHECK-NEXT: %divf = det.divf %a, %b : f32
// CHECK-NEXT: %minimumf = det.minimumf %a, %b : f32
// CHECK-NEXT: %maximumf = det.maximumf %a, %b : f32
// CHECK-NEXT: %fma = det.fma %a, %b, %a : f32
// CHECK-NEXT: %sqrt = det.sqrt %a : f32
// CHECK-NEXT: %negf = det.negf %a : f32
// CHECK-NEXT: %absf = det.absf %a : f32 attributes {my.note}
// CHECK-NEXT: %unordered = det.cmpf uno, %a, %b : f32
func.func @floats(%a: f32, %b: f32) {
  %addf = det.addf %a, %b : f32
  %subf = det.subf %a, %b : f32
  %mulf = det.mulf %a, %b : f32
  %divf = det.divf %a, %b : f32
  %minimumf = det.minimumf %a, %b : f32
  %maximumf = det.maximumf %a, %b : f32
  %fma = det.fma %a, %b, %a : f32
  %sqrt = det.sqrt %a : f32
  %negf = det.negf %a : f32
  %absf = det.absf %a : f32 attributes {my.note}
  %unordered = det.cmpf uno, %a, %b : f32
  func.return
}

// CHECK-LABEL: @casts(
// CHECK-NEXT: %extsi = det.extsi %i : i16 to i64
// CHECK-NEXT: %extui = det.extui %i : i16 to i32
// CHECK-NEXT: %trunci = det.trunci %i : i16 to i1
// CHECK-NEXT: %index = det.index_cast %i : i16 to index
// CHECK-NEXT: %sitofp = det.sitofp %i : i16 to f32
// CHECK-NEXT: %uitofp = det.uitofp %i : i16 to f64
// CHECK-NEXT: %extf = det.extf %f : vector<4xf32> to vector<4xf64>
// CHECK-NEXT: %truncf = det.truncf %f : vector<4xf32> to vector<4xbf16>
// CHECK-NEXT: %fptosi = det.fptosi %f : vector<4xf32> to vector<4xi8>
// CHECK-NEXT: %fptoui = det.fptoui %f : vector<4xf32> to vector<4xi64>
// CHECK-NEXT: %bitcast = det.bitcast %f : vector<4xf32> to vector<16xi8>
func.func @casts(%i: i16, %f: vector<4xf32>) {
  %extsi = det.extsi %i : i16 to i64
  %extui = det.extui %i : i16 to i32
  %trunci = det.trunci %i : i16 to i1
  %index = det.index_cast %i : i16 to index
  %sitofp = det.sitofp %i : i16 to f32
  %uitofp = det.uitofp %i : i16 to f64
  %extf = det.extf %f : vector<4xf32> to vector<4xf64>
  %truncf = det.truncf %f : vector<4xf32> to vector<4xbf16>
  %fptosi = det.fptosi %f : vector<4xf32> to vector<4xi8>
  %fptoui = det.fptoui %f : vector<4xf32> to vector<4xi64>
  %bitcast = det.bitcast %f : vector<4xf32> to vector<16xi8>
  func.return
}

// CHECK-LABEL: @across_lanes(
// CHECK-NEXT: %all = det.broadcast %x : vector<4xf32>
// CHECK-NEXT: %last = det.extract %all[3] : vector<4xf32>
// CHECK-NEXT: %zipped = det.shuffle %all, %all [0, 4, 7] : vector<4xf32>
// CHECK-NEXT: %sum = det.reduce addf tree %zipped : vector<3xf32>
// CHECK-NEXT: %pairs = det.pair_dot %bytes, %bytes : vector<32xi8>
// CHECK-NEXT: %most = det.reduce maxsi ascending %pairs : vector<16xi16>
// CHECK-NEXT: %found = det.lookup %bytes [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12] : vector<32xi8>
func.func @across_lanes(%x: f32, %bytes: vector<32xi8>) {
  %all = det.broadcast %x : vector<4xf32>
  %last = det.extract %all[3] : vector<4xf32>
  %zipped = det.shuffle %all, %all [0, 4, 7] : vector<4xf32>
  %sum = det.reduce addf tree %zipped : vector<3xf32>
  %pairs = det.pair_dot %bytes, %bytes : vector<32xi8>
  %most = det.reduce maxsi ascending %pairs : vector<16xi16>
  %found = det.lookup %bytes [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, 244] : vector<32xi8>
  func.return
}

// CHECK-LABEL: @buffers(
// CHECK-NEXT: %rows = det.alloc(%n) : memref<?x16xf32>
// CHECK-NEXT: %flat = det.view %rows(%n) : memref<?x16xf32> to memref<?xf32>
// CHECK-NEXT: %part = det.window %rows[%n](%n) : memref<?x16xf32> to memref<4x?xi8>
// CHECK-NEXT: %length = det.dim %flat[0] : memref<?xf32>
// CHECK-NEXT: %x = det.load %cell[] : memref<f32>
// CHECK-NEXT: det.store %x, %flat[%n] : memref<?xf32>
// CHECK-NEXT: %row = det.load %rows[%n, %n] clip : memref<?x16xf32>, vector<8xf32>
// CHECK-NEXT: det.store %row, %rows[%n, %n] clip : memref<?x16xf32>, vector<8xf32>
// CHECK-NEXT: %tensor = det.seal(%n) %rows : memref<?x16xf32> to tensor<?x16xf32>
func.func @buffers(%n: index, %cell: memref<f32>) {
  %rows = det.alloc(%n) : memref<?x16xf32>
  %flat = det.view %rows(%n) : memref<?x16xf32> to memref<?xf32>
  %part = det.window %rows[%n](%n) : memref<?x16xf32> to memref<4x?xi8>
  %length = det.dim %flat[0] : memref<?xf32>
  %x = det.load %cell[] : memref<f32>
  det.store %x, %flat[%n] : memref<?xf32>
  %row = det.load %rows[%n, %n] clip : memref<?x16xf32>, vector<8xf32>
  det.store %row, %rows[%n, %n] clip : memref<?x16xf32>, vector<8xf32>
  %tensor = det.seal(%n) %rows : memref<?x16xf32> to tensor<?x16xf32>
  func.return
}

// CHECK-LABEL: @tensors(
// CHECK-NEXT: %codes, %scales, %g = det.open %w : !mx.tensor<?x40xnvfp4, axis = 1>
// CHECK-NEXT: %t = det.seal(%n) %codes, %scales, %g : memref<?x3x8xi8>, memref<?x3xi8>, memref<f32> to !mx.tensor<40x?xnvfp4, axis = 0>
// CHECK-NEXT: %rows = det.dim %w[0] : !mx.tensor<?x40xnvfp4, axis = 1>
// CHECK-NEXT: %kept = det.keep %w : !mx.tensor<?x40xnvfp4, axis = 1> -> memref<?xi32> {
// CHECK-NEXT:   %packed = det.alloc(%rows) : memref<?xi32>
// CHECK-NEXT:   det.yield %packed : memref<?xi32>
// CHECK-NEXT: }
func.func @tensors(%w: !mx.tensor<?x40xnvfp4, axis = 1>, %n: index) {
  %codes, %scales, %g = det.open %w : !mx.tensor<?x40xnvfp4, axis = 1>
  %t = det.seal(%n) %codes, %scales, %g : memref<?x3x8xi8>, memref<?x3xi8>, memref<f32> to !mx.tensor<40x?xnvfp4, axis = 0>
  %rows = det.dim %w[0] : !mx.tensor<?x40xnvfp4, axis = 1>
  %kept = det.keep %w : !mx.tensor<?x40xnvfp4, axis = 1> -> memref<?xi32> {
    %packed = det.alloc(%rows) : memref<?xi32>
    det.yield %packed : memref<?xi32>
  }
  func.return
}

// CHECK-LABEL: @control(
// CHECK-NEXT: %total, %steps = det.for %i < %n unroll carry(%sum = %x : f32, %count = %n : index) {
// CHECK-NEXT:   det.yield %sum, %i : f32, index
// CHECK-NEXT: }
// CHECK-NEXT: det.for %j < %n {
// CHECK-NEXT:   det.assert bounds "expected {} \E2\89\A4 {}" (%j, %n) %ok : vector<4xi1>
// CHECK-NEXT: } attributes {my.note}
// CHECK-NEXT: det.parallel %row < %n, %column < %steps threads(%n) {
// CHECK-NEXT:   det.parallel %k < %n {
// CHECK-NEXT:   }
// CHECK-NEXT: }
func.func @control(%n: index, %x: f32, %ok: vector<4xi1>) {
  %total, %steps = det.for %i < %n unroll carry(%sum = %x : f32, %count = %n : index) {
    det.yield %sum, %i : f32, index
  }
  det.for %j < %n {
    det.assert bounds "expected {} ≤ {}" (%j, %n) %ok : vector<4xi1>
  } attributes {my.note}
  det.parallel %row < %n, %column < %steps threads(%n) {
    det.parallel %k < %n {
    }
  }
  func.return
}

// CHECK-LABEL: @contractions(
// CHECK-NEXT: %round = det.contract round 32 (mxint8, mxfp4) in i32 %bytes, %scales, %nibbles, %scales : memref<1x?x?x32xi8>, memref<1x?x?xi8>, memref<1x8x?x16xi8>, memref<1x?x?xi8> to memref<1x?x8xf32>
// CHECK-NEXT: %flush = det.contract flush 4 (mxfp8_e4m3, mxfp8_e5m2) %bytes, %scales, %bytes, %scales : memref<1x?x?x32xi8>, memref<1x?x?xi8>, memref<1x?x?x32xi8>, memref<1x?x?xi8> to memref<1x?x?xf32>
// CHECK-NEXT: %wrap = det.contract wrap 4 (u8, i8) %scales, %scales : memref<1x?x?xi8>, memref<1x?x?xi8> to memref<1x?x?xi32>
// CHECK-NEXT: %fuse = det.contract fuse 1 (bf16, bf16) %halves, %halves, %flush : memref<1x?x?xbf16>, memref<1x?x?xbf16>, memref<1x?x?xf32> to memref<1x?x?xf32>
// CHECK-NEXT: %pair = det.contract pair 2 (bf16, bf16) %halves, %halves, %flush : memref<1x?x?xbf16>, memref<1x?x?xbf16>, memref<1x?x?xf32> to memref<1x?x?xf32>
func.func @contractions(%bytes: memref<1x?x?x32xi8>, %nibbles: memref<1x8x?x16xi8>, %scales: memref<1x?x?xi8>, %halves: memref<1x?x?xbf16>) {
  %round = det.contract round 32 (mxint8, mxfp4) in i32 %bytes, %scales, %nibbles, %scales : memref<1x?x?x32xi8>, memref<1x?x?xi8>, memref<1x8x?x16xi8>, memref<1x?x?xi8> to memref<1x?x8xf32>
  %flush = det.contract flush 4 (mxfp8_e4m3, mxfp8_e5m2) %bytes, %scales, %bytes, %scales : memref<1x?x?x32xi8>, memref<1x?x?xi8>, memref<1x?x?x32xi8>, memref<1x?x?xi8> to memref<1x?x?xf32>
  %wrap = det.contract wrap 4 (u8, i8) %scales, %scales : memref<1x?x?xi8>, memref<1x?x?xi8> to memref<1x?x?xi32>
  %fuse = det.contract fuse 1 (bf16, bf16) %halves, %halves, %flush : memref<1x?x?xbf16>, memref<1x?x?xbf16>, memref<1x?x?xf32> to memref<1x?x?xf32>
  %pair = det.contract pair 2 (bf16, bf16) %halves, %halves, %flush : memref<1x?x?xbf16>, memref<1x?x?xbf16>, memref<1x?x?xf32> to memref<1x?x?xf32>
  func.return
}

// CHECK-LABEL: @tasks(
// CHECK-NEXT: det.tasks %task < %n {
// CHECK-NEXT: det.await %counters[%task] >= %least : memref<?xi64>
// CHECK-NEXT: }
func.func @tasks(%n: index, %counters: memref<?xi64>, %least: i64) {
  det.tasks %task < %n {
    det.await %counters[%task] >= %least : memref<?xi64>
  }
  func.return
}
