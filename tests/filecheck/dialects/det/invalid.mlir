// RUN: %diagnose

func.func @constant_too_wide() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected an integer of 8 bits, found 256
  %c = det.constant 256 : i8
  func.return
}

// -----

func.func @constant_fraction() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected an integer of 32 bits, found 1.5
  %c = det.constant 1.5 : i32
  func.return
}

// -----

func.func @constant_overflow() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected a number in the range of f32, found 1.0e+39
  %c = det.constant 1.0e+39 : f32
  func.return
}

// -----

func.func @constant_signed_pattern() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected a pattern of 32 bits with no sign, found -0x7F800000
  %c = det.constant -0x7F800000 : f32
  func.return
}

// -----

func.func @constant_long_pattern() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected a pattern of 16 bits with no sign, found 0x17C00
  %c = det.constant 0x17C00 : f16
  func.return
}

// -----

func.func @constant_boolean_float() {
  // CHECK: :[[# @LINE + 1]]:21: error: expected a number, found true
  %c = det.constant true : f32
  func.return
}

// -----

func.func @constant_count() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.constant: expected 1 or 3 elements, found 2
  %c = det.constant [1, 2] : vector<3xi32>
  func.return
}

// -----

func.func @constant_dynamic() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.constant: expected a static shape, found tensor<?xi32>
  %c = det.constant 1 : tensor<?xi32>
  func.return
}

// -----

func.func @constant_buffer() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.constant: expected a scalar, or a 1-D vector of up to 1024 lanes, of i1, i8, i16, i32, i64, index, f16, bf16, f32, f64, found memref<4xi32>
  %c = det.constant 1 : memref<4xi32>
  func.return
}

// -----

func.func @constant_type() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a numeric type, found i4
  %c = det.constant 1 : i4
  func.return
}

// -----

func.func @constant_boolean_byte() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.constant: expected 0 or 1, found 2
  %c = "det.constant"() <{data = #det.bits<"02">}> : () -> i1
  func.return
}

// -----

func.func @constant_odd_digits() {
  // CHECK: :[[# @LINE + 1]]:44: error: expected pairs of hexadecimal digits, found "2"
  %c = "det.constant"() <{data = #det.bits<"2">}> : () -> i8
  func.return
}

// -----

func.func @arithmetic_arity(%a: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.fma: expected 3 operands, found 2
  %b = det.fma %a, %a : f32
  func.return
}

// -----

func.func @arithmetic_element(%a: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.addi: expected an element type among i1, i8, i16, i32, i64, index, found f32
  %b = det.addi %a, %a : f32
  func.return
}

// -----

func.func @arithmetic_half(%a: f16) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.addf: expected an element type among f32, f64, found f16
  %b = det.addf %a, %a : f16
  func.return
}

// -----

func.func @arithmetic_matrix(%a: vector<2x2xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.addi: expected a scalar, or a 1-D vector of up to 1024 lanes, of i1, i8, i16, i32, i64, index, f16, bf16, f32, f64, found vector<2x2xi32>
  %b = det.addi %a, %a : vector<2x2xi32>
  func.return
}

// -----

func.func @arithmetic_mixed(%a: i32, %b: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.addi: expected i32, found i64
  %c = "det.addi"(%a, %b) : (i32, i64) -> i32
  func.return
}

// -----

func.func @cast_source(%a: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.extsi: expected an element type among i1, i8, i16, i32, found i64
  %b = det.extsi %a : i64 to i32
  func.return
}

// -----

func.func @cast_target(%a: f16) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.extf: expected an element type among f32, found f64
  %b = det.extf %a : f16 to f64
  func.return
}

// -----

func.func @cast_lanes(%a: vector<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.extui: expected as many lanes as in vector<4xi8>, found vector<8xi32>
  %b = det.extui %a : vector<4xi8> to vector<8xi32>
  func.return
}

// -----

func.func @bitcast_size(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.bitcast: expected a type of 32 bits, found vector<2xi8>
  %b = det.bitcast %a : i32 to vector<2xi8>
  func.return
}

// -----

func.func @bitcast_mask(%a: vector<8xi1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.bitcast: expected an element type among i8, i16, i32, i64, f16, bf16, f32, f64, found vector<8xi1>
  %b = det.bitcast %a : vector<8xi1> to i8
  func.return
}

// -----

func.func @cmpi_predicate(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.cmpi: expected a predicate among eq, ne, slt, sle, sgt, sge, ult, ule, ugt, uge, found 'olt'
  %b = det.cmpi olt, %a, %a : i32
  func.return
}

// -----

func.func @cmpf_element(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.cmpf: expected an element type among f32, f64, found i32
  %b = det.cmpf olt, %a, %a : i32
  func.return
}

// -----

func.func @cmpi_mask(%a: vector<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.cmpi: expected vector<4xi1>, found i1
  %b = "det.cmpi"(%a, %a) <{predicate = "eq"}> : (vector<4xi32>, vector<4xi32>) -> i1
  func.return
}

// -----

func.func @select_mask(%m: i1, %a: vector<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.select: expected vector<4xi1>, found i1
  %b = "det.select"(%m, %a, %a) : (i1, vector<4xi32>, vector<4xi32>) -> vector<4xi32>
  func.return
}

// -----

func.func @broadcast_scalar(%a: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.broadcast: expected a vector, found f32
  %b = det.broadcast %a : f32
  func.return
}

// -----

func.func @extract_lane(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.extract: expected a lane below 4, found 4
  %b = det.extract %a[4] : vector<4xf32>
  func.return
}

// -----

func.func @shuffle_lane(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.shuffle: expected a lane below 8, found 8
  %b = det.shuffle %a, %a [0, 8] : vector<4xf32>
  func.return
}

// -----

func.func @shuffle_nothing(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.shuffle: expected a scalar, or a 1-D vector of up to 1024 lanes, of i1, i8, i16, i32, i64, index, f16, bf16, f32, f64, found vector<0xf32>
  %b = det.shuffle %a, %a [] : vector<4xf32>
  func.return
}

// -----

func.func @reduce_kind(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.reduce: expected a reduction among addi, muli, andi, ori, xori, minsi, maxsi, minui, maxui, addf, mulf, minimumf, maximumf, found 'subf'
  %b = det.reduce subf tree %a : vector<4xf32>
  func.return
}

// -----

func.func @reduce_order(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.reduce: expected an order among ascending, tree, found 'any'
  %b = det.reduce addf any %a : vector<4xf32>
  func.return
}

// -----

func.func @reduce_element(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.reduce: expected elements that det.addi takes, found f32
  %b = det.reduce addi tree %a : vector<4xf32>
  func.return
}

// -----

func.func @reduce_one_lane(%a: vector<1xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.reduce: expected two lanes or more, found vector<1xf32>
  %b = det.reduce addf tree %a : vector<1xf32>
  func.return
}

// -----

func.func @pair_dot_odd(%a: vector<3xi16>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.pair_dot: expected an even number of i8 or i16 lanes, found vector<3xi16>
  %b = det.pair_dot %a, %a : vector<3xi16>
  func.return
}

// -----

func.func @lookup_keys(%a: vector<4xi16>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.lookup: expected a vector of i8, found vector<4xi16>
  %b = det.lookup %a [0] : vector<4xi16>
  func.return
}

// -----

func.func @lookup_entries(%a: vector<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.lookup: expected 16 entries, found 2
  %b = det.lookup %a [0, 1] : vector<4xi8>
  func.return
}

// -----

func.func @lookup_wide_entry(%a: vector<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:26: error: expected a number that fits i8, found 256
  %b = det.lookup %a [0, 256] : vector<4xi8>
  func.return
}

// -----

func.func @alloc_sizes() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.alloc: expected 1 sizes for memref<?xf32>, found 0
  %a = det.alloc() : memref<?xf32>
  func.return
}

// -----

func.func @alloc_layout() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.alloc: expected a row-major memref of i1, i8, i16, i32, i64, index, f16, bf16, f32, f64, found memref<4xf32, strided<[2]>>
  %a = det.alloc() : memref<4xf32, strided<[2]>>
  func.return
}

// -----

func.func @alloc_beyond_index() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.alloc: expected a row-major memref of i1, i8, i16, i32, i64, index, f16, bf16, f32, f64, found memref<9223372036854775808xi8>
  %a = det.alloc() : memref<9223372036854775808xi8>
  func.return
}

// -----

func.func @view_element(%a: memref<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.view: expected a memref of f32, found memref<4xi32>
  %b = det.view %a() : memref<4xf32> to memref<4xi32>
  func.return
}

// -----

func.func @view_sizes(%a: memref<4xf32>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.view: expected 0 sizes for memref<2x2xf32>, found 1
  %b = det.view %a(%n) : memref<4xf32> to memref<2x2xf32>
  func.return
}

// -----

func.func @window_element(%a: memref<4xi8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.window: expected elements that fill their bytes, found memref<4xi1>
  %b = det.window %a[%n]() : memref<4xi8> to memref<4xi1>
  func.return
}

// -----

func.func @window_sizes(%a: memref<4xi8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.window: expected 1 sizes for memref<?xf32>, found 0
  %b = det.window %a[%n]() : memref<4xi8> to memref<?xf32>
  func.return
}

// -----

func.func @window_writes_tensor(%t: tensor<1xf32>, %n: index, %x: i8) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.open: expected the buffer of a tensor to be only read, found it used by det.store
  %b = det.open %t : tensor<1xf32>
  %cell = det.window %b[%n]() : memref<1xf32> to memref<i8>
  det.store %x, %cell[] : memref<i8>
  func.return
}

// -----

func.func @dim_rank(%a: memref<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.dim: expected a dimension below 1, found 1
  %n = det.dim %a[1] : memref<4xf32>
  func.return
}

// -----

func.func @dim_vector(%a: vector<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.dim: expected a buffer or a tensor, found vector<4xf32>
  %n = det.dim %a[0] : vector<4xf32>
  func.return
}

// -----

func.func @load_indices(%a: memref<4x4xf32>, %i: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.load: expected 2 indices, found 1
  %x = det.load %a[%i] : memref<4x4xf32>
  func.return
}

// -----

func.func @load_index_type(%a: memref<4xf32>, %i: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.load: expected index, found i32
  %x = "det.load"(%a, %i) : (memref<4xf32>, i32) -> f32
  func.return
}

// -----

func.func @load_vector_from_cell(%a: memref<f32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.load: expected f32, found vector<4xf32>
  %x = det.load %a[] : memref<f32>, vector<4xf32>
  func.return
}

// -----

func.func @load_property_as_attribute(%a: memref<f32>) {
  // CHECK: :[[# @LINE + 1]]:48: error: Attribute dictionary entry 'clip' is already passed through the operation custom assembly format.
  %x = det.load %a[] : memref<f32> attributes {clip}
  func.return
}

// -----

func.func @store_element(%a: memref<4xf32>, %i: index, %x: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.store: expected elements of f32, found i32
  det.store %x, %a[%i] : memref<4xf32>, i32
  func.return
}

// -----

func.func @open_buffer(%a: memref<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:17: error: expected a tensor, found memref<4xf32>
  %b = det.open %a : memref<4xf32>
  func.return
}

// -----

func.func @open_then_write(%t: tensor<1xf32>, %x: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.open: expected the buffer of a tensor to be only read, found it used by det.store
  %b = det.open %t : tensor<1xf32>
  %cell = det.view %b() : memref<1xf32> to memref<f32>
  det.store %x, %cell[] : memref<f32>
  func.return
}

// -----

func.func @seal_parts() {
  %a = det.alloc() : memref<4xi32>
  // CHECK: :[[# @LINE + 1]]:3: error: det.seal: expected memref<4xf32>, found memref<4xi32>
  %t = det.seal() %a : memref<4xi32> to tensor<4xf32>
  func.return
}

// -----

func.func @seal_argument(%a: memref<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.seal: expected a buffer opened from a tensor or made in this function, found another one
  %t = det.seal() %a : memref<4xf32> to tensor<4xf32>
  func.return
}

// -----

func.func @seal_then_write(%x: f32, %n: index) {
  %a = det.alloc() : memref<f32>
  // CHECK: :[[# @LINE + 1]]:3: error: det.seal: expected no write to a buffer after it is sealed, found a det.store
  %t = det.seal() %a : memref<f32> to tensor<f32>
  det.for %i < %n {
    det.store %x, %a[] : memref<f32>
  }
  func.return
}

// -----

func.func @seal_escaped(%n: index) {
  %a = det.alloc() : memref<f32>
  %alias = det.for %i < %n carry(%b = %a : memref<f32>) {
    det.yield %b : memref<f32>
  }
  // CHECK: :[[# @LINE + 1]]:3: error: det.seal: expected a buffer that does not escape, found det.for
  %t = det.seal() %a : memref<f32> to tensor<f32>
  func.return
}

// -----

func.func @for_yield(%n: index, %x: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.for: expected to yield (f32), found (index)
  %y = det.for %i < %n carry(%sum = %x : f32) {
    det.yield %i : index
  }
  func.return
}

// -----

func.func @for_variable(%n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.for: expected block arguments (index), found (i32)
  "det.for"(%n) ({
  ^bb0(%i: i32):
    det.yield
  }) : (index) -> ()
  func.return
}

// -----

func.func @parallel_yield(%n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.parallel: expected to yield (), found (index)
  det.parallel %i < %n {
    det.yield %i : index
  }
  func.return
}

// -----

func.func @parallel_counts(%n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.parallel: expected 2 counts and an optional estimate of work, found 1
  "det.parallel"(%n) ({
  ^bb0(%i: index, %j: index):
    det.yield
  }) : (index) -> ()
  func.return
}

// -----

func.func @yield_outside() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.yield: expected a det op around it, found func.func
  det.yield
}

// -----

func.func @keep_buffer(%w: memref<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.keep: expected a tensor argument of the function, found memref<4xf32>
  %k = det.keep %w : memref<4xf32> -> memref<4xf32> {
    det.yield %w : memref<4xf32>
  }
  func.return
}

// -----

func.func @keep_other_argument(%w: tensor<4xf32>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.keep: expected only values that follow from the argument, found another in det.alloc
  %k = det.keep %w : tensor<4xf32> -> memref<?xf32> {
    %a = det.alloc(%n) : memref<?xf32>
    det.yield %a : memref<?xf32>
  }
  func.return
}

// -----

func.func @keep_view(%w: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.keep: expected to yield buffers allocated in the body, found memref<4xf32>
  %k = det.keep %w : tensor<4xf32> -> memref<4xf32> {
    %a = det.alloc() : memref<2x2xf32>
    %b = det.view %a() : memref<2x2xf32> to memref<4xf32>
    det.yield %b : memref<4xf32>
  }
  func.return
}

// -----

func.func @keep_then_write(%w: tensor<4xf32>, %x: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.keep: expected a kept buffer to be only read, found it used by det.store
  %k = det.keep %w : tensor<4xf32> -> memref<f32> {
    %a = det.alloc() : memref<f32>
    det.yield %a : memref<f32>
  }
  det.store %x, %k[] : memref<f32>
  func.return
}

// -----

func.func @keep_nothing(%w: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.keep: expected at least one buffer to keep, found none
  "det.keep"(%w) ({
    det.yield
  }) : (tensor<4xf32>) -> ()
  func.return
}

// -----

func.func @keep_in_loop(%w: tensor<4xf32>, %n: index) {
  det.for %i < %n {
    // CHECK: :[[# @LINE + 1]]:5: error: det.keep: expected a function around it, found det.for
    %k = det.keep %w : tensor<4xf32> -> memref<f32> {
      %a = det.alloc() : memref<f32>
      det.yield %a : memref<f32>
    }
  }
  func.return
}

// -----

func.func @assert_kind(%ok: i1) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.assert: expected a fault among bounds, shape, value, division, shift, memory, race, cancelled, unavailable, hang, found 'oops'
  det.assert oops "no" () %ok : i1
  func.return
}

// -----

func.func @assert_condition(%ok: i8) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.assert: expected a condition of i1, found i8
  det.assert value "no" () %ok : i8
  func.return
}

// -----

func.func @assert_fields(%ok: i1, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.assert: expected a value for each of 2 '{}' in the message, found 1
  det.assert value "{} and {}" (%n) %ok : i1
  func.return
}

// -----

func.func @assert_many_values(%ok: i1, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.assert: expected at most 4 values, found 5
  det.assert value "{}{}{}{}{}" (%n, %n, %n, %n, %n) %ok : i1
  func.return
}

// -----

func.func @contract_step(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected a step among round, flush, wrap, fuse, pair, found 'sum'
  %r = det.contract sum 4 (i8, i8) %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_format(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected a format for step 'wrap' among i8, u8, i2, found 'f32'
  %r = det.contract wrap 4 (i8, f32) %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_arithmetic(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected an arithmetic among i8, i16, i32, i32x2, f32, f64, f64x2, found 'i4'
  %r = det.contract wrap 4 (i8, i8) in i4 %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_operands(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected 4 buffers and an optional start, found 2
  %r = det.contract round 32 (mxint8, mxint8) %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_block_sizes(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2xi8>, %c: memref<1x4x2x32xi8>, %d: memref<1x4x2xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected blocks of 32 on both sides, found 16
  %r = det.contract round 16 (mxint8, nvfp4) %a, %b, %c, %d : memref<1x4x2x32xi8>, memref<1x4x2xi8>, memref<1x4x2x32xi8>, memref<1x4x2xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_group(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected a group that divides 32, found 5
  %r = det.contract wrap 5 (i8, i8) %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_fused_group(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2x32xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected a group of 1 for step 'fuse', found 2
  %r = det.contract fuse 2 (f32, f32) %a, %b : memref<1x4x2x32xi8>, memref<1x4x2x32xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_rank(%a: memref<1x4x8xi8>, %b: memref<8x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected a 3-D memref of i8, found memref<8x4xi8>
  %r = det.contract wrap 4 (i8, i8) %a, %b : memref<1x4x8xi8>, memref<8x4xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_block_bytes(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2xi8>, %c: memref<1x4x2x32xi8>, %d: memref<1x4x2xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected blocks of 16 bytes, found memref<1x4x2x32xi8>
  %r = det.contract round 32 (mxint8, mxfp4) %a, %b, %c, %d : memref<1x4x2x32xi8>, memref<1x4x2xi8>, memref<1x4x2x32xi8>, memref<1x4x2xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_packed_left(%a: memref<1x4x8xi8>, %b: memref<1x8x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected i2 only on the right side, found it on the left
  %r = det.contract wrap 4 (i2, i8) %a, %b : memref<1x4x8xi8>, memref<1x8x4xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_packed_depth(%a: memref<1x4x9xi8>, %b: memref<1x4x2xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected the shape [1, 4, 3], found memref<1x4x2xi8>
  %r = det.contract wrap 4 (i8, i2) %a, %b : memref<1x4x9xi8>, memref<1x4x2xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_depth(%a: memref<1x4x8xi8>, %b: memref<1x9x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected the shape [1, 8, 4], found memref<1x9x4xi8>
  %r = det.contract wrap 4 (i8, i8) %a, %b : memref<1x4x8xi8>, memref<1x9x4xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_scales(%a: memref<1x4x2x32xi8>, %b: memref<1x4x2xi8>, %c: memref<1x4x2x32xi8>, %d: memref<1x4x3xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected the shape [1, 4, 2], found memref<1x4x3xi8>
  %r = det.contract round 32 (mxint8, mxint8) %a, %b, %c, %d : memref<1x4x2x32xi8>, memref<1x4x2xi8>, memref<1x4x2x32xi8>, memref<1x4x3xi8> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @contract_result(%a: memref<1x4x4xi8>, %b: memref<1x4x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected memref<1x4x4xi32>, found memref<1x4x4xf32>
  %r = det.contract wrap 4 (i8, i8) %a, %b : memref<1x4x4xi8>, memref<1x4x4xi8> to memref<1x4x4xf32>
  func.return
}

// -----

func.func @contract_start(%a: memref<1x4x4xi8>, %b: memref<1x4x4xi8>, %c: memref<1x4x5xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.contract: expected memref<1x4x4xi32>, found memref<1x4x5xi32>
  %r = det.contract wrap 4 (i8, i8) %a, %b, %c : memref<1x4x4xi8>, memref<1x4x4xi8>, memref<1x4x5xi32> to memref<1x4x4xi32>
  func.return
}

// -----

func.func @await_alone(%c: memref<1xi64>, %n: index, %least: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.await: expected det.tasks around it, found func.func
  det.await %c[%n] >= %least : memref<1xi64>
  func.return
}

// -----

func.func @await_in_parallel(%c: memref<1xi64>, %n: index, %least: i64) {
  det.tasks %t < %n {
    det.parallel %i < %n {
      // CHECK: :[[# @LINE + 1]]:7: error: det.await: expected det.tasks around it, found det.parallel
      det.await %c[%n] >= %least : memref<1xi64>
    }
  }
  func.return
}

// -----

func.func @await_in_nested_tasks(%c: memref<1xi64>, %n: index, %least: i64) {
  det.tasks %t < %n {
    det.tasks %u < %n {
      // CHECK: :[[# @LINE + 1]]:7: error: det.await: expected one det.tasks around it, found nested ones
      det.await %c[%n] >= %least : memref<1xi64>
    }
  }
  func.return
}

// -----

func.func @await_counters(%c: memref<1xi64>, %n: index, %least: i64) {
  %narrow = det.alloc() : memref<1xi32>
  det.tasks %t < %n {
    // CHECK: :[[# @LINE + 1]]:5: error: det.await: expected a 1-D memref of i64, found memref<1xi32>
    det.await %narrow[%n] >= %least : memref<1xi32>
  }
  func.return
}

// -----

func.func @own_buffer_across_await(%c: memref<1xi64>, %n: index, %least: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.tasks: expected only buffers from outside to live across an await, found memref<2xi64> from the det.alloc at {{.*}}:[[# @LINE + 2]]:5
  det.tasks %t < %n {
    %own = det.alloc() : memref<2xi64>
    %cell = det.window %own[%n]() : memref<2xi64> to memref<i64>
    det.await %c[%n] >= %least : memref<1xi64>
    det.store %least, %cell[] : memref<i64>
  }
  func.return
}

// -----

func.func @buffer_carried_past_await(%c: memref<1xi64>, %n: index, %least: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: det.tasks: expected only buffers from outside to live across an await, found memref<1xi64> from the det.for at
  det.tasks %t < %n {
    %last = det.for %i < %n carry(%each = %c : memref<1xi64>) {
      det.await %c[%n] >= %least : memref<1xi64>
      det.yield %each : memref<1xi64>
    }
  }
  func.return
}
