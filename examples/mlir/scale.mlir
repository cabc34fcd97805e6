// Multiplies any number of rows by a factor, and gives the factor's square too.
func.func @main(%rows: tensor<?x2xf32> {iree.abi.name = "rows"},
                %factor: f32 {iree.abi.name = "factor"}) -> (tensor<?x2xf32>, f32) {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %rows, %c0 : tensor<?x2xf32>
  %factors = tensor.splat %factor[%count] : tensor<?x2xf32>
  %scaled = arith.mulf %rows, %factors : tensor<?x2xf32>
  %square = arith.mulf %factor, %factor : f32
  return %scaled, %square : tensor<?x2xf32>, f32
}
