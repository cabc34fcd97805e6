// Each function has a tensor that must not be updated in place, or memory that two values share.

func.func @input_returned_as_is(%x: tensor<7xi32>) -> (tensor<7xi32>, tensor<7xi32>) {
  %y = arith.muli %x, %x : tensor<7xi32>
  return %y, %x : tensor<7xi32>, tensor<7xi32>
}

func.func @returned_twice_and_in_part(%x: tensor<4x3xi32>)
    -> (tensor<3xi32>, tensor<4x3xi32>, tensor<12xi32>, tensor<4x3xi32>, tensor<2x3xi32>) {
  %y = arith.muli %x, %x : tensor<4x3xi32>
  %row = tensor.extract_slice %y[2, 0] [1, 3] [1, 1] : tensor<4x3xi32> to tensor<3xi32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<4x3xi32> into tensor<12xi32>
  %rows = tensor.extract_slice %y[1, 0] [2, 3] [1, 1] : tensor<4x3xi32> to tensor<2x3xi32>
  return %row, %y, %flat, %y, %rows
      : tensor<3xi32>, tensor<4x3xi32>, tensor<12xi32>, tensor<4x3xi32>, tensor<2x3xi32>
}

func.func @constants_returned() -> (tensor<3xi32>, tensor<3xi32>, tensor<40xf32>, i32) {
  %table = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %splat = arith.constant dense<2.5> : tensor<40xf32>
  %scalar = arith.constant 7 : i32
  return %table, %table, %splat, %scalar : tensor<3xi32>, tensor<3xi32>, tensor<40xf32>, i32
}

func.func @constant_updated(%at: index, %value: i32) -> tensor<5xi32> {
  %table = arith.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32>
  %updated = tensor.insert %value into %table[%at] : tensor<5xi32>
  %sum = arith.addi %updated, %table : tensor<5xi32>
  return %sum : tensor<5xi32>
}

func.func @view_outlives_an_update(%x: tensor<8xi32>, %value: i32) -> (tensor<4xi32>, tensor<8xi32>) {
  %c3 = arith.constant 3 : index
  %y = arith.muli %x, %x : tensor<8xi32>
  %view = tensor.extract_slice %y[2] [4] [1] : tensor<8xi32> to tensor<4xi32>
  %updated = tensor.insert %value into %y[%c3] : tensor<8xi32>
  return %view, %updated : tensor<4xi32>, tensor<8xi32>
}

func.func @view_updated_before_its_source_is_read(%x: tensor<8xi32>, %value: i32)
    -> (tensor<4xi32>, tensor<8xi32>) {
  %c1 = arith.constant 1 : index
  %view = tensor.extract_slice %x[2] [4] [1] : tensor<8xi32> to tensor<4xi32>
  %updated = tensor.insert %value into %view[%c1] : tensor<4xi32>
  %y = arith.muli %x, %x : tensor<8xi32>
  return %updated, %y : tensor<4xi32>, tensor<8xi32>
}

func.func @shifted_within_itself(%x: tensor<40xi32>) -> (tensor<40xi32>, tensor<40xi32>) {
  %low = tensor.extract_slice %x[0] [37] [1] : tensor<40xi32> to tensor<37xi32>
  %up = tensor.insert_slice %low into %x[3] [37] [1] : tensor<37xi32> into tensor<40xi32>
  %part = tensor.extract_slice %up[0] [39] [1] : tensor<40xi32> to tensor<39xi32>
  %squares = arith.muli %part, %part : tensor<39xi32>
  %again = tensor.insert_slice %squares into %up[1] [39] [1] : tensor<39xi32> into tensor<40xi32>
  return %again, %x : tensor<40xi32>, tensor<40xi32>
}

func.func @reads_its_own_transpose(%x: tensor<9x9xi32>) -> tensor<9x9xi32> {
  %empty = tensor.empty() : tensor<9x9xi32>
  %product = linalg.matmul ins(%x, %x : tensor<9x9xi32>, tensor<9x9xi32>)
      outs(%x : tensor<9x9xi32>) -> tensor<9x9xi32>
  %turned = linalg.transpose ins(%product : tensor<9x9xi32>) outs(%empty : tensor<9x9xi32>)
      permutation = [1, 0]
  %difference = arith.subi %product, %turned : tensor<9x9xi32>
  return %difference : tensor<9x9xi32>
}

func.func @concatenated_with_itself(%x: tensor<2x3xi8>) -> tensor<4x9xi8> {
  %y = arith.addi %x, %x : tensor<2x3xi8>
  %wide = tensor.concat dim(1) %y, %x, %y
      : (tensor<2x3xi8>, tensor<2x3xi8>, tensor<2x3xi8>) -> tensor<2x9xi8>
  %tall = tensor.concat dim(0) %wide, %wide : (tensor<2x9xi8>, tensor<2x9xi8>) -> tensor<4x9xi8>
  return %tall : tensor<4x9xi8>
}

func.func @one_splat_updated_twice(%a: i32, %b: i32) -> (tensor<30xi32>, tensor<30xi32>) {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %ones = arith.constant dense<1> : tensor<30xi32>
  %first = tensor.insert %a into %ones[%c0] : tensor<30xi32>
  %second = tensor.insert %b into %ones[%c9] : tensor<30xi32>
  return %first, %second : tensor<30xi32>, tensor<30xi32>
}

func.func @offsets_from_data(%x: tensor<6x4xi32>, %row: index, %column: index)
    -> (tensor<6x4xi32>, tensor<6x4xi32>, i32) {
  %block = tensor.extract_slice %x[%row, %column] [2, 2] [2, 1] : tensor<6x4xi32> to tensor<2x2xi32>
  %moved = tensor.insert_slice %block into %x[%column, %row] [2, 2] [1, 2]
      : tensor<2x2xi32> into tensor<6x4xi32>
  %rows = tensor.extract_slice %moved[%column, 0] [2, 4] [1, 1] : tensor<6x4xi32> to tensor<2x4xi32>
  %copied = tensor.insert_slice %rows into %moved[%row, 0] [2, 4] [1, 1]
      : tensor<2x4xi32> into tensor<6x4xi32>
  %element = tensor.extract %x[%row, %column] : tensor<6x4xi32>
  return %moved, %copied, %element : tensor<6x4xi32>, tensor<6x4xi32>, i32
}

func.func @no_elements(%x: tensor<0x3xi32>, %y: tensor<2x3xi32>)
    -> (tensor<0x3xi32>, tensor<3xi32>, tensor<2x3xi32>) {
  %squares = arith.muli %x, %x : tensor<0x3xi32>
  %start = arith.constant dense<[4, 5, 6]> : tensor<3xi32>
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<0x3xi32>) outs(%start : tensor<3xi32>)
      dimensions = [0]
  %joined = tensor.concat dim(0) %x, %y : (tensor<0x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  return %squares, %sums, %joined : tensor<0x3xi32>, tensor<3xi32>, tensor<2x3xi32>
}

func.func @unused_input(%unused: tensor<16xi32>, %x: tensor<16xi32>) -> tensor<16xi32> {
  %y = arith.muli %x, %x : tensor<16xi32>
  return %y : tensor<16xi32>
}

func.func @loop_rotates_three(%a: tensor<5xi32>, %b: tensor<5xi32>, %c: tensor<5xi32>, %n: index)
    -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b, %s = %c)
      -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) {
    scf.yield %q, %s, %p : tensor<5xi32>, tensor<5xi32>, tensor<5xi32>
  }
  return %r#0, %r#1, %r#2 : tensor<5xi32>, tensor<5xi32>, tensor<5xi32>
}

func.func @fibonacci(%x: tensor<5xi32>) -> (tensor<5xi32>, tensor<5xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %r:2 = scf.for %i = %c0 to %c6 step %c1 iter_args(%p = %x, %q = %x)
      -> (tensor<5xi32>, tensor<5xi32>) {
    %sum = arith.addi %p, %q : tensor<5xi32>
    scf.yield %sum, %p : tensor<5xi32>, tensor<5xi32>
  }
  return %r#0, %r#1 : tensor<5xi32>, tensor<5xi32>
}

func.func @loop_reads_what_it_started_from(%x: tensor<6xi32>) -> tensor<6xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %y = arith.muli %x, %x : tensor<6xi32>
  %r = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %y) -> tensor<6xi32> {
    %mirror = arith.subi %c5, %i : index
    %element = tensor.extract %y[%mirror] : tensor<6xi32>
    %next = tensor.insert %element into %t[%i] : tensor<6xi32>
    scf.yield %next : tensor<6xi32>
  }
  return %r : tensor<6xi32>
}

func.func @loop_updates_an_outer_tensor(%x: tensor<6xi32>, %value: i32) -> tensor<6xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = arith.muli %x, %x : tensor<6xi32>
  %zeros = arith.constant dense<0> : tensor<6xi32>
  %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%total = %zeros) -> tensor<6xi32> {
    %updated = tensor.insert %value into %y[%i] : tensor<6xi32>
    %sum = arith.addi %total, %updated : tensor<6xi32>
    scf.yield %sum : tensor<6xi32>
  }
  return %r : tensor<6xi32>
}

func.func @loop_yields_a_view_of_another(%x: tensor<2x4xi32>, %y: tensor<4xi32>)
    -> (tensor<2x4xi32>, tensor<4xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%queue = %x, %head = %y)
      -> (tensor<2x4xi32>, tensor<4xi32>) {
    %oldest = tensor.extract_slice %queue[0, 0] [1, 4] [1, 1] : tensor<2x4xi32> to tensor<4xi32>
    %kept = tensor.extract_slice %queue[1, 0] [1, 4] [1, 1] : tensor<2x4xi32> to tensor<1x4xi32>
    %new = tensor.expand_shape %head [[0, 1]] output_shape [1, 4] : tensor<4xi32> into tensor<1x4xi32>
    %next = tensor.concat dim(0) %kept, %new : (tensor<1x4xi32>, tensor<1x4xi32>) -> tensor<2x4xi32>
    scf.yield %next, %oldest : tensor<2x4xi32>, tensor<4xi32>
  }
  return %r#0, %r#1 : tensor<2x4xi32>, tensor<4xi32>
}

func.func @nested_loops_with_a_branch(%x: tensor<3x3xi32>) -> tensor<3x3xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%outer = %x) -> tensor<3x3xi32> {
    %s = scf.for %j = %c0 to %c3 step %c1 iter_args(%inner = %outer) -> tensor<3x3xi32> {
      %element = tensor.extract %outer[%j, %i] : tensor<3x3xi32>
      %is_negative = arith.cmpi slt, %element, %zero : i32
      %t = scf.if %is_negative -> tensor<3x3xi32> {
        %updated = tensor.insert %element into %inner[%i, %j] : tensor<3x3xi32>
        scf.yield %updated : tensor<3x3xi32>
      } else {
        %sum = arith.subi %inner, %x : tensor<3x3xi32>
        scf.yield %sum : tensor<3x3xi32>
      }
      scf.yield %t : tensor<3x3xi32>
    }
    scf.yield %s : tensor<3x3xi32>
  }
  return %r : tensor<3x3xi32>
}

func.func @branch_swaps(%a: tensor<5xf32>, %b: tensor<5xf32>, %level: f32)
    -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>) {
  %zero = arith.constant 0.0 : f32
  %is_positive = arith.cmpf ogt, %level, %zero : f32
  %r:2 = scf.if %is_positive -> (tensor<5xf32>, tensor<5xf32>) {
    scf.yield %b, %a : tensor<5xf32>, tensor<5xf32>
  } else {
    %product = arith.mulf %a, %b : tensor<5xf32>
    scf.yield %product, %product : tensor<5xf32>, tensor<5xf32>
  }
  return %r#0, %r#1, %a : tensor<5xf32>, tensor<5xf32>, tensor<5xf32>
}

func.func @division_behind_a_guard(%a: i32, %b: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %bit = arith.andi %b, %one : i32
  %is_safe = arith.cmpi ne, %bit, %zero : i32
  %r = scf.if %is_safe -> i32 {
    %quotient = arith.divsi %a, %bit : i32
    scf.yield %quotient : i32
  } else {
    scf.yield %b : i32
  }
  return %r : i32
}

func.func @while_reorders_what_it_carries(%a: tensor<4xi32>, %b: tensor<4xi32>, %n: i32)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:4 = scf.while (%p = %a, %q = %b, %left = %n) : (tensor<4xi32>, tensor<4xi32>, i32)
      -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, i32) {
    %goes_on = arith.cmpi sgt, %left, %zero : i32
    %difference = arith.subi %p, %q : tensor<4xi32>
    scf.condition(%goes_on) %q, %difference, %q, %left
        : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, i32
  } do {
  ^bb0(%s: tensor<4xi32>, %t: tensor<4xi32>, %u: tensor<4xi32>, %left: i32):
    %c1 = arith.constant 1 : index
    %marked = tensor.insert %left into %s[%c1] : tensor<4xi32>
    %sum = arith.addi %t, %u : tensor<4xi32>
    %fewer = arith.subi %left, %one : i32
    scf.yield %marked, %sum, %fewer : tensor<4xi32>, tensor<4xi32>, i32
  }
  return %r#0, %r#1, %r#2 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}

// The exit reads the header's own arguments, which the back edge replaces.
func.func @blocks_swap_on_the_back_edge(%a: tensor<4xi32>, %b: tensor<4xi32>, %n: i32)
    -> (tensor<4xi32>, tensor<4xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %bias = arith.muli %a, %b : tensor<4xi32>
  cf.br ^header(%a, %b, %n : tensor<4xi32>, tensor<4xi32>, i32)
^header(%p: tensor<4xi32>, %q: tensor<4xi32>, %left: i32):
  %sum = arith.addi %q, %bias : tensor<4xi32>
  %fewer = arith.subi %left, %one : i32
  %goes_on = arith.cmpi sgt, %left, %zero : i32
  cf.cond_br %goes_on, ^header(%sum, %p, %fewer : tensor<4xi32>, tensor<4xi32>, i32), ^exit
^exit:
  %last = arith.subi %q, %sum : tensor<4xi32>
  return %p, %last : tensor<4xi32>, tensor<4xi32>
}

func.func @blocks_return_early(%x: tensor<4xi32>, %n: i32) -> tensor<4xi32> {
  %zero = arith.constant 0 : i32
  %c2 = arith.constant 2 : index
  %y = arith.muli %x, %x : tensor<4xi32>
  %is_negative = arith.cmpi slt, %n, %zero : i32
  cf.cond_br %is_negative, ^early, ^late
^early:
  return %y : tensor<4xi32>
^late:
  %marked = tensor.insert %n into %y[%c2] : tensor<4xi32>
  %sum = arith.addi %marked, %y : tensor<4xi32>
  return %sum : tensor<4xi32>
}

util.global private mutable @history = dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi32>
util.global private mutable @other = dense<7> : tensor<6xi32>
util.global private mutable @calls = 0 : index
util.global private mutable @flag = true

func.func @state_returns_its_old_value(%x: tensor<6xi32>) -> tensor<6xi32> {
  %old = util.global.load @history : tensor<6xi32>
  %new = arith.addi %old, %x : tensor<6xi32>
  util.global.store %new, @history : tensor<6xi32>
  return %old : tensor<6xi32>
}

func.func @state_swaps() -> tensor<6xi32> {
  %first = util.global.load @history : tensor<6xi32>
  %second = util.global.load @other : tensor<6xi32>
  util.global.store %second, @history : tensor<6xi32>
  util.global.store %first, @other : tensor<6xi32>
  %now = util.global.load @history : tensor<6xi32>
  return %now : tensor<6xi32>
}

func.func @state_is_a_queue(%x: tensor<2xi32>) -> tensor<2xi32> {
  %old = util.global.load @history : tensor<6xi32>
  %oldest = tensor.extract_slice %old[0] [2] [1] : tensor<6xi32> to tensor<2xi32>
  %kept = tensor.extract_slice %old[2] [4] [1] : tensor<6xi32> to tensor<4xi32>
  %new = tensor.concat dim(0) %kept, %x : (tensor<4xi32>, tensor<2xi32>) -> tensor<6xi32>
  util.global.store %new, @history : tensor<6xi32>
  return %oldest : tensor<2xi32>
}

func.func @state_updated_but_not_stored(%value: i32) -> (tensor<6xi32>, tensor<6xi32>) {
  %c4 = arith.constant 4 : index
  %old = util.global.load @history : tensor<6xi32>
  %updated = tensor.insert %value into %old[%c4] : tensor<6xi32>
  %again = util.global.load @history : tensor<6xi32>
  return %updated, %again : tensor<6xi32>, tensor<6xi32>
}

func.func @state_stored_in_a_loop(%n: index) -> tensor<6xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %before = util.global.load @other : tensor<6xi32>
  scf.for %i = %c0 to %n step %c1 {
    %now = util.global.load @other : tensor<6xi32>
    %sum = arith.addi %now, %before : tensor<6xi32>
    util.global.store %sum, @other : tensor<6xi32>
  }
  %after = util.global.load @other : tensor<6xi32>
  return %after : tensor<6xi32>
}

func.func @state_of_scalars() -> (index, i1) {
  %c3 = arith.constant 3 : index
  %true = arith.constant true
  %calls = util.global.load @calls : index
  %fewer = arith.subi %calls, %c3 : index
  util.global.store %fewer, @calls : index
  %flag = util.global.load @flag : i1
  %flipped = arith.xori %flag, %true : i1
  util.global.store %flipped, @flag : i1
  return %fewer, %flipped : index, i1
}

func.func @run_longer_than_a_row(%x: tensor<4x4xi32>, %run: tensor<1x8xi32>, %row: index)
    -> (tensor<1x8xi32>, tensor<4x4xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %read = flow.tensor.slice %x[%row, %c0 for %c1, %c8] : tensor<4x4xi32> -> tensor<1x8xi32>
  %written = flow.tensor.update %run, %x[%row, %c0] : tensor<1x8xi32> -> %x as tensor<4x4xi32>
  return %read, %written : tensor<1x8xi32>, tensor<4x4xi32>
}
