func.func @multiply(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

func.func @square(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %r = linalg.matmul ins(%a, %a : tensor<64x64xf32>, tensor<64x64xf32>) outs(%a : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}

func.func @sum(%x: tensor<2x3000xi32>, %y: tensor<2xi32>) -> tensor<2xi32> {
  %r = linalg.reduce { arith.addi } ins(%x : tensor<2x3000xi32>) outs(%y : tensor<2xi32>) dimensions = [1]
  return %r : tensor<2xi32>
}
