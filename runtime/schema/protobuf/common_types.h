/* The types that a registry knows by heart, beyond google/protobuf. Schemas import their files, and
 * list no reference for them. */
#ifndef WEIR_SCHEMA_PROTOBUF_COMMON_TYPES_H
#define WEIR_SCHEMA_PROTOBUF_COMMON_TYPES_H

/* Fields are TYPE NAME, numbered from 1. A type may follow `repeated` or `oneof`. Symbols are
 * numbered from 0. A type named Outer.Inner comes right after Outer. */
static const struct common_type {
    const char *file, *name, *fields, *symbols, *import;
} common_types[] = {
    {"confluent/type/decimal.proto", "Decimal", "bytes value uint32 precision int32 scale"},
    /* The same file, as Confluent's Python client names it. */
    {"confluent/types/decimal.proto", "Decimal", "bytes value uint32 precision int32 scale"},
    {"google/type/calendar_period.proto", "CalendarPeriod", nullptr,
     "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR"},
    {"google/type/color.proto", "Color",
     "float red float green float blue .google.protobuf.FloatValue alpha", nullptr,
     "google/protobuf/wrappers.proto"},
    {"google/type/date.proto", "Date", "int32 year int32 month int32 day"},
    {"google/type/datetime.proto", "DateTime",
     "int32 year int32 month int32 day int32 hours int32 minutes int32 seconds int32 nanos "
     "oneof .google.protobuf.Duration utc_offset oneof TimeZone time_zone",
     nullptr, "google/protobuf/duration.proto"},
    {"google/type/datetime.proto", "TimeZone", "string id string version"},
    {"google/type/dayofweek.proto", "DayOfWeek", nullptr,
     "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY"},
    {"google/type/decimal.proto", "Decimal", "string value"},
    {"google/type/expr.proto", "Expr",
     "string expression string title string description string location"},
    {"google/type/fraction.proto", "Fraction", "int64 numerator int64 denominator"},
    {"google/type/interval.proto", "Interval",
     ".google.protobuf.Timestamp start_time .google.protobuf.Timestamp end_time", nullptr,
     "google/protobuf/timestamp.proto"},
    {"google/type/latlng.proto", "LatLng", "double latitude double longitude"},
    {"google/type/localized_text.proto", "LocalizedText", "string text string language_code"},
    {"google/type/money.proto", "Money", "string currency_code int64 units int32 nanos"},
    {"google/type/month.proto", "Month", nullptr,
     "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER "
     "NOVEMBER DECEMBER"},
    {"google/type/phone_number.proto", "PhoneNumber",
     "oneof string e164_number oneof ShortCode short_code string extension"},
    {"google/type/phone_number.proto", "PhoneNumber.ShortCode", "string region_code string number"},
    {"google/type/postal_address.proto", "PostalAddress",
     "int32 revision string region_code string language_code string postal_code "
     "string sorting_code string administrative_area string locality string sublocality "
     "repeated string address_lines repeated string recipients string organization"},
    {"google/type/quaternion.proto", "Quaternion", "double x double y double z double w"},
    {"google/type/timeofday.proto", "TimeOfDay",
     "int32 hours int32 minutes int32 seconds int32 nanos"},
};

#endif
