/* protobuf.so: reads descriptors with libprotobuf, and makes the tables of model.h.
 *
 * Registries serve descriptors that libprotobuf refuses. Confluent's calls the entry of the map
 * `tags` tagsEntry, for example. So the library links only an outline of each file, with its names,
 * numbers and types, and the rest is read from the original. */
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

extern "C" {
#include "schema/protobuf/model.h"
}
#include "schema/protobuf/common_types.h"

namespace {

using namespace google::protobuf;
using std::string;

/* The library's work grows with the square of these. */
constexpr size_t NAME_LENGTH_MAX = 1000;
constexpr int EXTENSION_RANGES_MAX = 1000;

struct refusal {
    string why;
};

/* Outlines */

string within(const string &scope, const string &name) {
    if (scope.size() + name.size() >= NAME_LENGTH_MAX) {
        throw refusal{"a full name is longer than " + std::to_string(NAME_LENGTH_MAX) + " bytes"};
    }
    return scope.empty() ? name : scope + "." + name;
}

void outline_field(const FieldDescriptorProto &field, const string &scope,
                   FieldDescriptorProto *out) {
    within(scope, field.name());
    within("", field.type_name());
    within("", field.extendee());
    *out = field;
    out->clear_options();
    out->clear_default_value();
    out->clear_json_name();
    out->clear_oneof_index();
    out->clear_proto3_optional();
    if (field.label() != FieldDescriptorProto::LABEL_REPEATED) {
        out->set_label(FieldDescriptorProto::LABEL_OPTIONAL);
    }
}

/* A file and a message both have these. An enum needs a value, whose name is free in its scope. */
template <typename Scope> void outline_members(const Scope &scope, const string &name, Scope *out) {
    for (const EnumDescriptorProto &original : scope.enum_type()) {
        within(name, original.name());
        EnumDescriptorProto *enumeration = out->add_enum_type();
        enumeration->set_name(original.name());
        enumeration->add_value()->set_name(original.name() + "__outline");
    }
    for (const FieldDescriptorProto &field : scope.extension()) {
        outline_field(field, name, out->add_extension());
    }
}

void outline_message(const DescriptorProto &message, const string &scope, DescriptorProto *out) {
    string name = within(scope, message.name());
    out->set_name(message.name());
    outline_members(message, name, out);
    for (const FieldDescriptorProto &field : message.field()) {
        outline_field(field, name, out->add_field());
    }
    for (const DescriptorProto &nested : message.nested_type()) {
        outline_message(nested, name, out->add_nested_type());
    }
    if (message.extension_range_size() > EXTENSION_RANGES_MAX) {
        throw refusal{name + " has more than " + std::to_string(EXTENSION_RANGES_MAX) +
                      " extension ranges"};
    }
    for (const DescriptorProto::ExtensionRange &range : message.extension_range()) {
        DescriptorProto::ExtensionRange *copy = out->add_extension_range();
        copy->set_start(range.start());
        copy->set_end(range.end());
    }
}

FileDescriptorProto outline_file(const FileDescriptorProto &file) {
    FileDescriptorProto out;
    out.set_name(file.name());
    out.set_package(within("", file.package()));
    *out.mutable_dependency() = file.dependency();
    *out.mutable_public_dependency() = file.public_dependency();
    outline_members(file, file.package(), &out);
    for (const DescriptorProto &message : file.message_type()) {
        outline_message(message, file.package(), out.add_message_type());
    }
    return out;
}

/* Built-in files */

void add_common_fields(const char *fields, DescriptorProto *message) {
    std::istringstream words(fields);
    for (string type, name; words >> type;) {
        FieldDescriptorProto *field = message->add_field();
        field->set_number(message->field_size());
        if (type == "repeated") {
            field->set_label(FieldDescriptorProto::LABEL_REPEATED);
            words >> type;
        } else if (type == "oneof") {
            field->set_oneof_index(0);
            words >> type;
        }
        words >> name;
        field->set_name(name);
        for (int each = 1; each <= FieldDescriptor::MAX_TYPE; each++) {
            if (type == FieldDescriptor::TypeName(FieldDescriptor::Type(each))) {
                field->set_type(FieldDescriptorProto::Type(each));
            }
        }
        if (!field->has_type()) {
            field->set_type_name(type);
        }
    }
}

void add_common_type(const common_type &type, FileDescriptorProto *file) {
    if (type.import != nullptr) {
        file->add_dependency(type.import);
    }
    if (type.fields != nullptr) {
        const char *dot = strchr(type.name, '.');
        DescriptorProto *message = dot != nullptr
                                       ? file->mutable_message_type()->rbegin()->add_nested_type()
                                       : file->add_message_type();
        message->set_name(dot != nullptr ? dot + 1 : type.name);
        add_common_fields(type.fields, message);
        return;
    }
    EnumDescriptorProto *enumeration = file->add_enum_type();
    enumeration->set_name(type.name);
    std::istringstream words(type.symbols);
    for (string symbol; words >> symbol;) {
        EnumValueDescriptorProto *value = enumeration->add_value();
        value->set_name(symbol);
        value->set_number(enumeration->value_size() - 1);
    }
}

bool find_built_in(const string &name, FileDescriptorProto *file) {
    if (const FileDescriptor *known = DescriptorPool::generated_pool()->FindFileByName(name)) {
        known->CopyTo(file);
        return true;
    }
    for (const common_type &type : common_types) {
        if (name == type.file) {
            file->set_syntax("proto3");
            file->set_package(name[0] == 'g' ? "google.type" : "confluent.type");
            add_common_type(type, file);
        }
    }
    return file->has_package();
}

/* What the originals say */

const UnknownField *find_unknown(const UnknownFieldSet &set, int number, UnknownField::Type type) {
    for (int i = set.field_count(); i-- > 0;) {
        if (set.field(i).number() == number && set.field(i).type() == type) {
            return &set.field(i);
        }
    }
    return nullptr;
}

/* Whether the options set features.field_presence to IMPLICIT. It is read by number, since older
 * releases of the library know nothing of editions. */
bool is_implicit(const Message &options, int features_number, bool otherwise) {
    constexpr int FIELD_PRESENCE = 1, IMPLICIT = 2;
    UnknownFieldSet all, features;
    const UnknownField *found =
        all.ParseFromString(options.SerializePartialAsString())
            ? find_unknown(all, features_number, UnknownField::TYPE_LENGTH_DELIMITED)
            : nullptr;
    found = found != nullptr && features.ParseFromString(found->length_delimited())
                ? find_unknown(features, FIELD_PRESENCE, UnknownField::TYPE_VARINT)
                : nullptr;
    return found != nullptr ? found->varint() == IMPLICIT : otherwise;
}

bool is_implicit(const FileDescriptorProto &file) {
    return is_implicit(file.options(), 50, file.syntax() == "proto3");
}

bool is_implicit(const FieldDescriptorProto &field, bool in_file) {
    return !field.has_oneof_index() && !field.proto3_optional() &&
           is_implicit(field.options(), 21, in_file);
}

bool is_identifier(const string &name) {
    return std::all_of(name.begin(), name.end(), [](char c) {
        return c == '_' || (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
    });
}

bool is_map_entry(const Descriptor *message) {
    const FieldDescriptor *key = message->FindFieldByNumber(1);
    const FieldDescriptor *value = message->FindFieldByNumber(2);
    if (message->field_count() != 2 || message->extension_range_count() > 0 || key == nullptr ||
        value == nullptr || key->is_repeated() || value->is_repeated()) {
        return false;
    }
    switch (pb_type(key->type())) {
    case PB_DOUBLE:
    case PB_FLOAT:
    case PB_GROUP:
    case PB_MESSAGE:
    case PB_BYTES:
    case PB_ENUM:
        return false;
    default:
        return true;
    }
}

string fields_of(const Descriptor *message) {
    string text(message->extension_range_count() > 0 ? "+" : "");
    for (int i = 0; i < message->field_count(); i++) {
        const FieldDescriptor *field = message->field(i);
        text += std::to_string(field->number()) + (field->is_repeated() ? "*" : ":") +
                std::to_string(field->type());
        text += field->message_type() != nullptr ? string(field->message_type()->full_name()) : "";
        text += " ";
    }
    return text;
}

pb_form well_known_form(const Descriptor *message) {
    if (message->file()->package() != "google.protobuf") {
        return PB_OBJECT;
    }
    const Descriptor *official =
        DescriptorPool::generated_pool()->FindMessageTypeByName(message->full_name());
    if (official == nullptr || fields_of(official) != fields_of(message)) {
        return PB_OBJECT;
    }
    switch (official->well_known_type()) {
    case Descriptor::WELLKNOWNTYPE_UNSPECIFIED:
        return PB_OBJECT;
    case Descriptor::WELLKNOWNTYPE_VALUE:
        return PB_VALUE;
    case Descriptor::WELLKNOWNTYPE_ANY:
        return PB_ANY;
    case Descriptor::WELLKNOWNTYPE_TIMESTAMP:
        return PB_TIMESTAMP;
    case Descriptor::WELLKNOWNTYPE_DURATION:
        return PB_DURATION;
    case Descriptor::WELLKNOWNTYPE_FIELDMASK:
        return PB_FIELD_MASK;
    default:
        return PB_WRAPPER;
    }
}

/* Tables. Maps and deques never move what they hold. */

struct message_table {
    pb_message view{};
    std::vector<pb_field> fields;
    std::vector<const pb_message *> nested;
};

struct enum_table {
    pb_enum view{};
    std::vector<pb_symbol> symbols;
};

class tables : public pb_schema {
  public:
    tables() : pb_schema{} {
    }

    void add_file(const FileDescriptor *file, const FileDescriptorProto &original, bool is_last) {
        implicit = is_implicit(original);
        add_members(file, original);
        for (int i = 0; i < file->message_type_count(); i++) {
            const pb_message *view = add_message(file->message_type(i), original.message_type(i));
            if (is_last) {
                top_level.push_back(view);
            }
        }
    }

    void finish() {
        for (auto &[name, table] : messages) {
            std::sort(table.fields.begin(), table.fields.end(),
                      [](const pb_field &a, const pb_field &b) { return a.number < b.number; });
            table.view.full_name = name.c_str();
            table.view.fields = table.fields.data();
            table.view.field_count = table.fields.size();
            table.view.nested = table.nested.data();
            table.view.nested_count = table.nested.size();
            by_name.push_back(&table.view);
        }
        top = top_level.data();
        top_count = top_level.size();
        all = by_name.data();
        all_count = by_name.size();
    }

  private:
    std::map<string, message_table> messages;
    std::map<string, enum_table> enums;
    std::vector<const pb_message *> top_level, by_name;
    std::deque<string> texts;
    bool implicit = false; /* in the file being added */

    const char *keep(string text) {
        return texts.emplace_back(std::move(text)).c_str();
    }

    message_table &table_of(const Descriptor *message) {
        return messages[string(message->full_name())];
    }

    void add_enum(const string &name, const EnumDescriptorProto &original) {
        std::map<int32_t, string> first_names;
        for (const EnumValueDescriptorProto &value : original.value()) {
            if (!is_identifier(value.name())) {
                throw refusal{"a value of " + name + " has a name that is no identifier"};
            }
            first_names.emplace(value.number(), value.name());
        }
        enum_table &table = enums[name];
        for (const auto &[number, symbol] : first_names) {
            table.symbols.push_back(
                {number, name == "google.protobuf.NullValue" ? "null" : keep('"' + symbol + '"')});
        }
        table.view = {table.symbols.data(), table.symbols.size()};
    }

    void add_field(const FieldDescriptor *field, const FieldDescriptorProto &original) {
        pb_field out{};
        out.number = uint32_t(field->number());
        out.type = pb_type(field->type());
        out.repeated = field->is_repeated();
        if (original.has_oneof_index() && !out.repeated && !field->is_extension()) {
            out.oneof = uint32_t(original.oneof_index()) + 1;
        }
        if (field->message_type() != nullptr) {
            out.message = &table_of(field->message_type()).view;
        } else {
            out.omits_default = !field->is_extension() && is_implicit(original, implicit);
        }
        if (field->enum_type() != nullptr) {
            out.enumeration = &enums[string(field->enum_type()->full_name())].view;
        }
        out.full_name = keep(string(field->full_name()));
        string name = field->is_extension() ? '[' + string(out.full_name) + ']' : original.name();
        string key = '"' + name + "\":";
        out.key = {keep(key), key.size()};
        table_of(field->containing_type()).fields.push_back(out);
    }

    template <typename Scope, typename Original>
    void add_members(const Scope *scope, const Original &original) {
        for (int i = 0; i < scope->enum_type_count(); i++) {
            add_enum(string(scope->enum_type(i)->full_name()), original.enum_type(i));
        }
        for (int i = 0; i < scope->extension_count(); i++) {
            add_field(scope->extension(i), original.extension(i));
        }
    }

    const pb_message *add_message(const Descriptor *message, const DescriptorProto &original) {
        message_table &table = table_of(message);
        table.view.form = original.options().map_entry() && is_map_entry(message)
                              ? PB_MAP_ENTRY
                              : well_known_form(message);
        add_members(message, original);
        for (int i = 0; i < message->field_count(); i++) {
            add_field(message->field(i), original.field(i));
        }
        for (int i = 0; i < message->nested_type_count(); i++) {
            table.nested.push_back(add_message(message->nested_type(i), original.nested_type(i)));
        }
        return &table.view;
    }
};

/* Linking */

struct first_error : DescriptorPool::ErrorCollector {
    string text;

#if GOOGLE_PROTOBUF_VERSION >= 4022000
    void RecordError(absl::string_view, absl::string_view element, const Message *, ErrorLocation,
                     absl::string_view message) override{
#else
    void AddError(const string &, const string &element, const Message *, ErrorLocation,
                  const string &message) override {
#endif
        if (text.empty()) {
            text = string(element) + ": " + string(message);
}
} // namespace
}
;

class linker {
  public:
    explicit linker(tables *into) : out(into) {
    }

    void add_source(const schema_source &source, bool is_last) {
        FileDescriptorProto file;
        string name = is_last ? "the schema" : source.name;
        if (source.text.size > INT_MAX ||
            !file.ParsePartialFromArray(source.text.data, int(source.text.size))) {
            throw refusal{name + " is not a serialized FileDescriptorProto"};
        }
        /* Its own name may be missing or "default". */
        file.set_name(name);
        if (pool.FindFileByName(name) == nullptr && !add_file(file, is_last)) {
            throw refusal{problem};
        }
    }

    /* An Any may hold one of these without an import. One that clashes with the schema is left. */
    void add_payloads() {
        if (pool.FindMessageTypeByName("google.protobuf.Any") != nullptr) {
            for (string name :
                 {"duration", "empty", "field_mask", "struct", "timestamp", "wrappers"}) {
                add_import("google/protobuf/" + name + ".proto");
            }
        }
    }

  private:
    tables *out;
    DescriptorPool pool;
    string problem, unknown_import;

    /* An unknown file is taken as empty, since many hold only options: confluent/meta.proto, for
     * one. */
    bool add_import(const string &name) {
        if (pool.FindFileByName(name) != nullptr) {
            return true;
        }
        FileDescriptorProto file;
        if (!find_built_in(name, &file) && name != "confluent/meta.proto") {
            unknown_import = name;
        }
        file.set_name(name);
        return add_file(file, false);
    }

    bool add_file(const FileDescriptorProto &file, bool is_last) {
        for (const string &name : file.dependency()) {
            if (!add_import(name)) {
                return false;
            }
        }
        first_error error;
        const FileDescriptor *built = pool.BuildFileCollectingErrors(outline_file(file), &error);
        if (built == nullptr) {
            problem = error.text;
            if (!unknown_import.empty()) {
                problem += " The import " + unknown_import +
                           " is missing: register the schema with a reference to it.";
            }
            return false;
        }
        out->add_file(built, file, is_last);
        return true;
    }
};

/* Out of memory aborts, as elsewhere in weir. */
void *link_schema(const schema_source *sources, size_t count, error *error) noexcept {
#if GOOGLE_PROTOBUF_VERSION < 4022000
    LogSilencer silencer; /* or it writes to stderr of each name that is not UTF-8 */
#endif
    auto schema = std::make_unique<tables>();
    try {
        linker linking(schema.get());
        for (size_t i = 0; i < count; i++) {
            linking.add_source(sources[i], i + 1 == count);
        }
        linking.add_payloads();
    } catch (const refusal &refused) {
        snprintf(error->text, sizeof error->text, "%s", refused.why.c_str());
        std::replace_if(
            error->text, error->text + strlen(error->text),
            [](char c) { return c < ' ' || c > '~'; }, '?');
        return nullptr;
    }
    schema->finish();
    return static_cast<pb_schema *>(schema.release());
}

void free_schema(void *schema) {
    delete static_cast<tables *>(static_cast<pb_schema *>(schema));
}

} // namespace

extern "C" __attribute__((visibility("default")))
const pb_linker PB_LINKER = {link_schema, free_schema};
