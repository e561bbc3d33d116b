// Where one HotSpot keeps things, as its own tables for debuggers say. No offset is assumed.
#pragma once

#include "unwind/space.h"

#define ABSENT UINT64_MAX

// Each member has the names that it has had from JDK 8 to 25. It holds a field's offset, a static field's or a
// flag's address, a type's size or a constant, or is ABSENT.
#define EACH_LAYOUT_MEMBER(X) \
	X(major_version, "Abstract_VM_Version::_vm_major_version") \
	X(thread_count, "Threads::_number_of_threads") \
	X(first_thread, "Threads::_thread_list") \
	X(thread_next, "JavaThread::_next") \
	X(thread_list, "ThreadsSMRSupport::_java_thread_list") \
	X(list_length, "ThreadsList::_length") \
	X(list_threads, "ThreadsList::_threads") \
	X(thread_size, "sizeof JavaThread") \
	X(thread_os_thread, "Thread::_osthread", "JavaThread::_osthread") \
	X(os_thread_id, "OSThread::_thread_id") \
	X(thread_object, "JavaThread::_threadObj") \
	X(thread_stack_base, "JavaThread::_stack_base") \
	X(thread_stack_size, "JavaThread::_stack_size") \
	X(thread_pending_monitor, "JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor") \
	X(thread_waiting_monitor, "JavaThread::_current_waiting_monitor", "Thread::_current_waiting_monitor") \
	X(thread_owner_id, "JavaThread::_monitor_owner_id") \
	X(thread_lock_stack, "JavaThread::_lock_stack") \
	X(lock_stack_top, "LockStack::_top") \
	X(lock_stack_base, "LockStack::_base[0]") \
	X(monitor_object, "ObjectMonitor::_object") \
	X(monitor_owner, "ObjectMonitor::_owner") \
	X(monitor_stack_locker, "ObjectMonitor::_stack_locker") \
	X(anonymous_owner, "ObjectMonitor::ANONYMOUS_OWNER") \
	X(handle_object, "OopHandle::_obj") \
	X(heap, "Universe::_collectedHeap") \
	X(heap_is_collecting, "CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active") \
	X(heap_collections, "CollectedHeap::_total_collections") \
	X(has_narrow_references, "flag UseCompressedOops") \
	X(has_narrow_classes, "flag UseCompressedClassPointers") \
	X(has_compact_headers, "flag UseCompactObjectHeaders") \
	X(has_monitor_table, "flag UseObjectMonitorTable") \
	X(has_zgc, "flag UseZGC") \
	X(has_shenandoah, "flag UseShenandoahGC") \
	X(has_generational_zgc, "flag ZGenerational") \
	X(describes_all_code, "flag DebugNonSafepoints") \
	X(zgc, "ZGlobalsForVMStructs::_instance_p") \
	X(old_zgc, "XGlobalsForVMStructs::_instance_p") \
	X(zgc_bad_bits, "ZGlobalsForVMStructs::_ZPointerLoadBadMask") \
	X(zgc_old_bad_bits, "XGlobalsForVMStructs::_XAddressBadMask", "ZGlobalsForVMStructs::_ZAddressBadMask") \
	X(reference_base, "CompressedOops::_base", "CompressedOops::_narrow_oop._base", \
	  "Universe::_narrow_oop._base") \
	X(reference_shift, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift", \
	  "Universe::_narrow_oop._shift") \
	X(class_base, "CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base", \
	  "Universe::_narrow_klass._base") \
	X(class_shift, "CompressedKlassPointers::_shift", "CompressedKlassPointers::_narrow_klass._shift", \
	  "Universe::_narrow_klass._shift") \
	X(class_shift_in_mark, "markWord::klass_shift") \
	X(object_class, "oopDesc::_metadata._klass") \
	X(mirror_class_offset, "java_lang_Class::_klass_offset") \
	X(class_name, "Klass::_name") \
	X(class_super, "Klass::_super") \
	X(class_pool, "InstanceKlass::_constants") \
	X(class_fields, "InstanceKlass::_fields") \
	X(class_field_count, "InstanceKlass::_java_fields_count") \
	X(class_field_stream, "InstanceKlass::_fieldinfo_stream") \
	X(class_file_index, "InstanceKlass::_source_file_name_index") \
	X(field_slots, "FieldInfo::field_slots") \
	X(field_name_slot, "FieldInfo::name_index_offset") \
	X(field_offset_slot, "FieldInfo::low_packed_offset") \
	X(field_tag_bits, "FIELDINFO_TAG_SIZE") \
	X(field_has_value_bit, "FieldInfo::FieldFlags::_ff_initialized") \
	X(field_is_generic_bit, "FieldInfo::FieldFlags::_ff_generic") \
	X(field_is_contended_bit, "FieldInfo::FieldFlags::_ff_contended") \
	X(array_length, "Array<int>::_length") \
	X(array_data, "Array<u2>::_data") \
	X(symbol_length, "Symbol::_length") \
	X(symbol_text, "Symbol::_body") \
	X(pool_size, "sizeof ConstantPool") \
	X(pool_class, "ConstantPool::_pool_holder") \
	X(pool_file_index, "ConstantPool::_source_file_name_index") \
	X(method_constant, "Method::_constMethod") \
	X(constant_size, "sizeof ConstMethod") \
	X(constant_words, "ConstMethod::_constMethod_size") \
	X(constant_pool, "ConstMethod::_constants") \
	X(constant_name_index, "ConstMethod::_name_index") \
	X(constant_descriptor_index, "ConstMethod::_signature_index") \
	X(constant_code_size, "ConstMethod::_code_size") \
	X(constant_flags, "ConstMethod::_flags._flags", "ConstMethod::_flags") \
	X(has_lines_flag, "ConstMethodFlags::_misc_has_linenumber_table", "ConstMethod::_has_linenumber_table") \
	X(counters_start, "PerfMemory::_start") \
	X(counters_end, "PerfMemory::_top") \
	X(first_counter, "PerfDataPrologue::entry_offset") \
	X(counter_size, "PerfDataEntry::entry_length") \
	X(counter_name, "PerfDataEntry::name_offset") \
	X(counter_value, "PerfDataEntry::data_offset") \
	X(only_code_heap, "CodeCache::_heap") \
	X(code_heaps, "CodeCache::_heaps") \
	X(vector_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len") \
	X(vector_data, "GrowableArray<int>::_data") \
	X(code_heap_memory, "CodeHeap::_memory") \
	X(code_heap_segment_map, "CodeHeap::_segmap") \
	X(code_heap_segment_bits, "CodeHeap::_log2_segment_size") \
	X(memory_start, "VirtualSpace::_low") \
	X(memory_limit, "VirtualSpace::_high_boundary") \
	X(block_size, "sizeof HeapBlock") \
	X(block_is_used, "HeapBlock::Header::_used") \
	X(call_stub_return, "StubRoutines::_call_stub_return_address") \
	X(blob_name, "CodeBlob::_name") \
	X(blob_size, "CodeBlob::_size") \
	X(blob_frame_words, "CodeBlob::_frame_size") \
	X(blob_frame_complete, "CodeBlob::_frame_complete_offset") \
	X(blob_code, "CodeBlob::_code_begin") \
	X(blob_code_offset, "CodeBlob::_code_offset") \
	X(blob_data_offset, "CodeBlob::_data_offset") \
	X(blob_mutable_data, "CodeBlob::_mutable_data") \
	X(blob_relocation_size, "CodeBlob::_relocation_size") \
	X(compiled_size, "sizeof nmethod") \
	X(compiled_method, "nmethod::_method", "CompiledMethod::_method") \
	X(compiled_id, "nmethod::_compile_id") \
	X(compiled_deopt_handler, "CompiledMethod::_deopt_handler_begin") \
	X(compiled_deopt_offset, "nmethod::_deopt_handler_offset", "nmethod::_deoptimize_offset") \
	X(compiled_handle_deopt_handler, "CompiledMethod::_deopt_mh_handler_begin") \
	X(compiled_handle_deopt_offset, "nmethod::_deopt_mh_handler_offset", "nmethod::_deoptimize_mh_offset") \
	X(compiled_saved_pc_offset, "nmethod::_orig_pc_offset") \
	X(compiled_immutable_data, "nmethod::_immutable_data") \
	X(compiled_immutable_size, "nmethod::_immutable_data_size") \
	X(compiled_points_offset, "nmethod::_scopes_pcs_offset") \
	X(compiled_points_end_offset, "nmethod::_dependencies_offset") \
	X(compiled_scopes, "CompiledMethod::_scopes_data_begin") \
	X(compiled_scopes_offset, "nmethod::_scopes_data_offset") \
	X(compiled_metadata_offset, "nmethod::_metadata_offset") \
	X(point_size, "sizeof PcDesc") \
	X(point_offset, "PcDesc::_pc_offset") \
	X(point_scope, "PcDesc::_scope_decode_offset")

struct jvm_layout {
#define DECLARE_MEMBER(member, ...) uint64_t member;
	EACH_LAYOUT_MEMBER(DECLARE_MEMBER)
#undef DECLARE_MEMBER
	bool thread_object_is_handle, monitor_object_is_handle;
};

// Fails unless the library has such tables, and its JVM has started a thread.
bool jvm_layout_read(struct jvm_layout *layout, int pid, const struct code_range *library);
