// For `aot check`. The second function fails on purpose.
func.func @close() {
  %x = util.unfoldable_constant dense<[1.0, 4.0]> : tensor<2xf32>
  %roots = math.sqrt %x : tensor<2xf32>
  check.expect_almost_eq_const(%roots, dense<[1.0, 2.0]> : tensor<2xf32>) : tensor<2xf32>
  return
}

func.func @wrong() {
  %x = util.unfoldable_constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  check.expect_eq_const(%x, dense<[[1, 2], [5, 4]]> : tensor<2x2xi32>) : tensor<2x2xi32>
  return
}
