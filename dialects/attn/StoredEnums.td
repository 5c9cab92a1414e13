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
}

class Encodings<string name, string summary, list<Encoding> rows>
    : Attn_StoredEnum<name, summary, !foreach(row, rows, row.name)> {
  list<Encoding> encodings = rows;
}

def Attn_WeightType : Encodings<"WeightType", "weight type", [
  Encoding<"F32", 32>,
  Encoding<"F16", 16>,
  Encoding<"BF16", 16, columns = 2>,
  Encoding<"Q8", 8, isQuantised = true, columns = 64>,
  Encoding<"Q6", 6, isQuantised = true, columns = 64>,
  Encoding<"Q5", 5, isQuantised = true, columns = 64>,
  Encoding<"Q4", 4, isQuantised = true, columns = 64>
]>;

def Attn_CacheType : Encodings<"CacheType", "cache type", [
  Encoding<"F32", 32>,
  Encoding<"F16", 16>,
  Encoding<"BF16", 16>,
  Encoding<"Q8", 8, isQuantised = true>,
  Encoding<"Q4", 4, isQuantised = true>
]>;

def Attn_CacheStream : Attn_StoredEnum<"CacheStream", "cache stream", ["Keys", "Values"]>;
def Attn_ExpertScore : Attn_StoredEnum<"ExpertScore", "expert score", ["Softmax", "Sigmoid"]>;
def Attn_AttentionKernel
    : Attn_StoredEnum<"AttentionKernel", "attention kernel", ["Dense", "Swa", "Moba", "Dsa"],
                      "A query's keys: all so far, the last `window`, `moba`'s or `positions`.">;
def GroupScore : StoredEnum<"GroupScore",
    "A group's rank is that of its best expert, or the sum of its best two.", ["Best", "BestTwo"]>;
def UnaryKind : StoredEnum<"UnaryKind", "", ["Scale", "Silu"]>;
def BinaryKind : StoredEnum<"BinaryKind", "", ["Add", "Mul"]>;
