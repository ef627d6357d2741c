// One instruction of the modelled vector unit, on tiles in the unified buffer. Threads
// take the results in turn.
//
// This is a simulator, so it is written to be exact and not to be fast: a double holds
// every tile type without loss, and each result is rounded once, as it is stored.

// These three mirror buffer.py and vector.py.
enum Type : int { F32, F16, BF16, I8, U8, I16, I32, U32, NUMBER };
enum Operation : int {
  CAST,
  ADD,
  SUB,
  MUL,
  DIV,
  MAXIMUM,
  ABS,
  EXP2,
  LOG1P,
  EQ,
  NE,
  GT,
  GE,
  SELECT,
  AMAX
};
struct Operand {
  Type type;
  // In bytes. A stride of zero broadcasts a row or a column.
  int address;
  int row_stride;
  int col_stride;
  double number;
};

__device__ int offset_of(Operand tile, int row, int col) {
  return tile.address + row * tile.row_stride + col * tile.col_stride;
}

__device__ double read(const char* buffer, Operand from, int row, int col) {
  const char* place = buffer + offset_of(from, row, col);
  switch (from.type) {
    case F32:
      return *(const float*)place;
    case F16:
      return float(*(const half*)place);
    case BF16:
      return float(*(const nv_bfloat16*)place);
    case I8:
      return *(const int8_t*)place;
    case U8:
      return *(const uint8_t*)place;
    case I16:
      return *(const int16_t*)place;
    case I32:
      return *(const int32_t*)place;
    case U32:
      return *(const uint32_t*)place;
    default:
      return from.number;
  }
}

__device__ double saturated(double value, double low, double high) {
  return value == value ? fmin(fmax(rint(value), low), high) : 0;
}

__device__ void write(char* buffer, Operand to, int row, int col, double value) {
  char* place = buffer + offset_of(to, row, col);
  switch (to.type) {
    case F32:
      *(float*)place = value;
      break;
    case F16:
      *(half*)place = __double2half(value);
      break;
    case BF16:
      *(nv_bfloat16*)place = __double2bfloat16(value);
      break;
    case I8:
      *(int8_t*)place = saturated(value, -128, 127);
      break;
    case U8:
      *(uint8_t*)place = saturated(value, 0, 255);
      break;
    case I16:
      *(int16_t*)place = saturated(value, -32768, 32767);
      break;
    case I32:
      *(int32_t*)place = saturated(value, INT_MIN, INT_MAX);
      break;
    default:
      *(uint32_t*)place = saturated(value, 0, UINT_MAX);
  }
}

// As in NumPy, NaN wins.
__device__ double larger(double a, double b) {
  return a > b || a != a ? a : b;
}

__device__ double apply(Operation operation, double a, double b, double c) {
  switch (operation) {
    case ADD:
      return a + b;
    case SUB:
      return a - b;
    case MUL:
      return a * b;
    case DIV:
      return a / b;
    case MAXIMUM:
      return larger(a, b);
    case ABS:
      return fabs(a);
    case EXP2:
      return exp2(a);
    case LOG1P:
      return log1p(a);
    case EQ:
      return a == b;
    case NE:
      return a != b;
    case GT:
      return a > b;
    case GE:
      return a >= b;
    case SELECT:
      return a != 0 ? b : c;
    default:
      return a;
  }
}

// The result has rows × cols elements. For AMAX, each is the largest in a window of
// `a`, which is a whole row or a whole column.
__global__ void vector_unit(char* buffer, Operation operation, Operand out, Operand a,
                            Operand b, Operand c, int rows, int cols, int window_rows,
                            int window_cols) {
  int threads = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < rows * cols; i += threads) {
    int row = i / cols;
    int col = i % cols;
    double result = apply(operation, read(buffer, a, row, col),
                          read(buffer, b, row, col), read(buffer, c, row, col));
    if (operation == AMAX) {
      for (int down = 0; down < window_rows; down++) {
        for (int across = 0; across < window_cols; across++) {
          result = larger(result, read(buffer, a, row + down, col + across));
        }
      }
    }
    write(buffer, out, row, col, result);
  }
}
