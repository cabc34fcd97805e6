"""The numbers that the SPIR-V specification gives to what this back end uses."""

from __future__ import annotations

from enum import IntEnum, IntFlag


def _table(text: str) -> dict[str, int]:
    return {entry.split(":")[0]: int(entry.split(":")[1]) for entry in text.split()}


MAGIC = 0x07230203
OPCODES = _table("""
    Extension:10 ExtInstImport:11 ExtInst:12 MemoryModel:14 EntryPoint:15 ExecutionMode:16
    Capability:17 TypeVoid:19 TypeBool:20 TypeInt:21 TypeFloat:22 TypeVector:23 TypeArray:28
    TypeRuntimeArray:29 TypeStruct:30 TypePointer:32 TypeFunction:33 ConstantTrue:41
    ConstantFalse:42 Constant:43 ConstantComposite:44 Function:54 FunctionEnd:56 Variable:59
    Load:61 Store:62 AccessChain:65 Decorate:71 MemberDecorate:72 CompositeConstruct:80
    CompositeExtract:81 ConvertFToU:109 ConvertFToS:110 ConvertSToF:111 ConvertUToF:112
    UConvert:113 SConvert:114 FConvert:115 Bitcast:124 IAdd:128 FAdd:129 ISub:130 FSub:131
    IMul:132 FMul:133 UDiv:134 SDiv:135 FDiv:136 UMod:137 SMulExtended:152 LogicalNotEqual:165
    LogicalOr:166 LogicalAnd:167 Select:169 IEqual:170 INotEqual:171 UGreaterThan:172
    SGreaterThan:173 UGreaterThanEqual:174 SGreaterThanEqual:175 ULessThan:176 SLessThan:177
    ULessThanEqual:178 SLessThanEqual:179 FOrdEqual:180 FOrdLessThan:184 FOrdGreaterThan:186
    FOrdLessThanEqual:188 FOrdGreaterThanEqual:190 ShiftRightLogical:194 ShiftRightArithmetic:195
    ShiftLeftLogical:196 BitwiseOr:197 BitwiseXor:198 BitwiseAnd:199 BitCount:205
    ControlBarrier:224 AtomicIAdd:234 AtomicAnd:240 AtomicOr:241 LoopMerge:246 SelectionMerge:247
    Label:248 Branch:249 BranchConditional:250 Return:253 GroupNonUniformElect:333
    GroupNonUniformIAdd:349 GroupNonUniformFAdd:350 GroupNonUniformIMul:351 GroupNonUniformFMul:352
    GroupNonUniformSMin:353 GroupNonUniformUMin:354 GroupNonUniformSMax:356
    GroupNonUniformUMax:357 GroupNonUniformBitwiseAnd:359 GroupNonUniformBitwiseOr:360
    GroupNonUniformBitwiseXor:361 SDot:4450 TypeCooperativeMatrixKHR:4456
    CooperativeMatrixLoadKHR:4457 CooperativeMatrixStoreKHR:4458 CooperativeMatrixMulAddKHR:4459
""")
# The instructions of GLSL.std.450.
EXTENDED = _table("SAbs:5 Sqrt:31 UMin:38 SMin:39 UMax:41 SMax:42 Fma:50 FindUMsb:75")
CAPABILITIES = _table("""
    Shader:1 Float16:9 Float64:10 Int64:11 GroupNonUniform:61 GroupNonUniformArithmetic:63
    StorageBuffer16BitAccess:4433 StorageBuffer8BitAccess:4448 SignedZeroInfNanPreserve:4466
    VulkanMemoryModel:5345 DotProductInput4x8BitPacked:6018 DotProduct:6019
    CooperativeMatrixKHR:6022
""")
# The extension that brings a capability to the versions that this back end writes.
EXTENSIONS = {
    "StorageBuffer16BitAccess": "SPV_KHR_16bit_storage",
    "StorageBuffer8BitAccess": "SPV_KHR_8bit_storage",
    "SignedZeroInfNanPreserve": "SPV_KHR_float_controls",
    "VulkanMemoryModel": "SPV_KHR_vulkan_memory_model",
    "DotProduct": "SPV_KHR_integer_dot_product",
    "CooperativeMatrixKHR": "SPV_KHR_cooperative_matrix",
}

LOGICAL_ADDRESSING, GL_COMPUTE, PACKED_4X8, NON_PRIVATE_POINTER, REDUCE = 0, 5, 0, 0x20, 0


class MemoryModel(IntEnum):
    GLSL = 1
    VULKAN = 3


class ExecutionMode(IntEnum):
    LOCAL_SIZE = 17
    SIGNED_ZERO_INF_NAN_PRESERVE = 4461


class Storage(IntEnum):
    INPUT = 1
    WORKGROUP = 4
    FUNCTION = 7
    BUFFER = 12


class Decoration(IntEnum):
    BLOCK = 2
    ARRAY_STRIDE = 6
    BUILT_IN = 11
    ALIASED = 20
    COHERENT = 23
    NON_WRITABLE = 24
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35
    NO_CONTRACTION = 42


class BuiltIn(IntEnum):
    WORKGROUP_COUNT = 24
    WORKGROUP_ID = 26
    INVOCATION_INDEX = 29
    SUBGROUP_COUNT = 38
    SUBGROUP_ID = 40


class Scope(IntEnum):
    DEVICE = 1
    WORKGROUP = 2
    SUBGROUP = 3
    QUEUE_FAMILY = 5


class Semantics(IntFlag):
    RELAXED = 0
    ACQUIRE_RELEASE = 0x8
    BUFFERS = 0x40
    WORKGROUP = 0x100
    MAKE_AVAILABLE = 0x2000
    MAKE_VISIBLE = 0x4000


class MatrixLayout(IntEnum):
    BY_ROWS = 0
    BY_COLUMNS = 1
