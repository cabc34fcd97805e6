util.global private mutable @total = dense<1.0> : tensor<6xf32>

func.func @accumulate(%x: tensor<6xf32> {iree.abi.name = "x"}) -> tensor<6xf32> {
  %old = util.global.load @total : tensor<6xf32>
  %new = arith.addf %old, %x : tensor<6xf32>
  util.global.store %new, @total : tensor<6xf32>
  %sorted = iree_linalg_ext.sort dimension(0) outs(%new : tensor<6xf32>) {
  ^bb0(%a: f32, %b: f32):
    %is_less = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %is_less : i1
  } -> tensor<6xf32>
  return %sorted : tensor<6xf32>
}

func.func @double(%v: tensor<?xi32> {iree.abi.name = "v"}, %times: index) -> tensor<?xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %result = scf.for %i = %zero to %times step %one iter_args(%each = %v) -> tensor<?xi32> {
    %twice = arith.addi %each, %each : tensor<?xi32>
    scf.yield %twice : tensor<?xi32>
  }
  return %result : tensor<?xi32>
}
