# The ATen ops that the plugin serves. A test holds each half's registrations equal to this table.
#
#   overloads   "default" is the unnamed one
#   dtypes      of the main input
#   backends    for each half, the back ends that can serve the op

linalg_qr:
  overloads: [default, out]
  dtypes: &lapack [float32, float64, complex64, complex128]
  backends: &qr {xpu: [onemkl, sycl], cuda: [triton]}

geqrf:
  overloads: [default, a]
  dtypes: *lapack
  backends: *qr

linalg_householder_product:  # torch.orgqr is its alias
  overloads: [default, out]
  dtypes: *lapack
  backends: *qr

ormqr:
  overloads: [default, out]
  dtypes: *lapack
  backends: *qr
