// The enums that a plan stores. Each becomes one of the schema and one of the runtime, with the
// same numbers. Append cases; never reorder or remove them.

class StoredEnum<string name, string doc, list<string> cases> {
  string storedName = name;
  string storedDoc = doc;
  list<string> storedCases = cases;
}

// One that the dialects have too.
class Attn_StoredEnum<string name, string summary, list<string> cases, string doc = "">
    : Attn_Enum<name, summary, cases>, StoredEnum<name, doc, cases>;

// How numbers are stored: a row of the runtime's table of traits, whose meanings are in
// runtime/format/types.h.
class Encoding<string caseName, int elementBits, bit isQuantised = false, int columns = 1> {
  string name = caseName;
  int width = elementBits;
  bit quantised = isQuantised;
  int stepColumns = columns;
  bit rotated = false;
  int scaleBits = 0;
  bit zeroPoints = false;
  int levelBits = elementBits;
  list<int> table = [];
}

class Quantised<string caseName, int codeBits, bit isRotated = false, int bitsOfScale = 16,
                bit withZeroPoints = false, int bitsOfLevel = codeBits, list<int> levels = []>
    : Encoding<caseName, codeBits, true, 64> {
  let rotated = isRotated;
  let scaleBits = bitsOfScale;
  let zeroPoints = withZeroPoints;
  let levelBits = bitsOfLevel;
  let table = levels;
}

class Encodings<string name, string summary, list<Encoding> rows>
    : Attn_StoredEnum<name, summary, !foreach(row, rows, row.name)> {
  list<Encoding> encodings = rows;
}

def Attn_WeightType : Encodings<"WeightType", "weight type", [
  Encoding<"F32", 32>,
  Encoding<"F16", 16>,
  Encoding<"BF16", 16, columns = 2>,
  Quantised<"Q8", 8, isRotated = true>,
  Quantised<"Q6", 6, isRotated = true>,
  Quantised<"Q5", 5, isRotated = true>,
  Quantised<"Q4", 4, isRotated = true>,
  // Rotated weights are normally distributed, and these two space their levels to suit.
  Quantised<"Q4N", 4, isRotated = true, bitsOfLevel = 6,
            levels = [-32, -25, -20, -16, -12, -9, -6, -3, 0, 3, 6, 9, 12, 16, 20, 27]>,
  Quantised<"Q3", 3, isRotated = true, bitsOfLevel = 6, levels = [-32, -20, -12, -5, 1, 7, 15, 25]>,
  // The rest hold other programs' codes as they are.
  Quantised<"Int4", 4>,
  Quantised<"Uint4", 4, withZeroPoints = true>,
  Quantised<"Nl4", 4, bitsOfLevel = 8,
            levels = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]>,
  Quantised<"Fp4", 4, bitsOfScale = 8, bitsOfLevel = 5, // twice the values of e2m1
            levels = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]>,
  Quantised<"Int5", 5>,
  Quantised<"Uint5", 5, withZeroPoints = true>
]>;

def Attn_CacheType : Encodings<"CacheType", "cache type", [
  Encoding<"F32", 32>,
  Encoding<"F16", 16>,
  Encoding<"BF16", 16>,
  Encoding<"Q8", 8, isQuantised = true>,
  Encoding<"Q4", 4, isQuantised = true>
]>;

def Attn_CacheStream : Attn_StoredEnum<"CacheStream", "cache stream", ["Keys", "Values"]>;
def Attn_ExpertScore
    : Attn_StoredEnum<"ExpertScore", "expert score", ["Softmax", "Sigmoid", "SqrtSoftplus"]>;
def Attn_GateFunction
    : Attn_StoredEnum<"GateFunction", "gate function", ["Silu", "Gelu", "Sigmoid", "Relu", "Drelu"]>;
def Attn_AttentionKernel
    : Attn_StoredEnum<"AttentionKernel", "attention kernel", ["Dense", "Swa", "Moba", "Dsa", "Sketch"],
                      "A query's keys: all so far, the last `window`, `moba`'s, `positions` or `sketch`'s.">;
def GroupScore : StoredEnum<"GroupScore",
    "A group's rank is that of its best expert, or the sum of its best two.", ["Best", "BestTwo"]>;
def UnaryKind : StoredEnum<"UnaryKind", "", ["Scale", "Silu", "SoftCap", "Relu", "Gelu"]>;
def BinaryKind : StoredEnum<"BinaryKind", "", ["Add", "Mul"]>;
