//! Parquet files. The row groups are encoded on all cores, and joined in order.

use std::{io::Write, sync::Arc};

use ::parquet::{
    basic::{Compression as Codec, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel},
    column::writer::{ColumnCloseResult, ColumnWriter, ColumnWriterImpl, get_column_writer},
    data_type::{ByteArray, DataType},
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite},
    },
    schema::types::{SchemaDescriptor, Type as Schema},
};
use bytes::Bytes;
use jiff::{
    civil::{self, Time},
    tz::Offset,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Encoder, RowWriter,
    packed::{self, Block, Cell, Packed},
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
    pool::{self, Pool},
    table::{ColumnType, Columns, Decimal, Row, Type, Value, excerpt},
};

/// Of a decimal column without `scale`.
const USUAL_SCALE: u8 = 9;
/// A row group holds about this many bytes of values, before they are compressed.
const ROW_GROUP: usize = 12 << 20;
/// Bounds memory on machines with many cores.
const MOST_AT_ONCE: usize = 3;
/// So many values are handed to the library at a time.
const STEP: usize = 1024;
const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ParquetCompression")]
pub enum Compression {
    #[default]
    Zstd,
    Snappy,
    None,
}

/// Packs rows, and refuses on its line a value that would have to be rounded.
struct Rows {
    /// The columns that can have such a value.
    checked: Vec<(usize, ColumnType)>,
}

/// What the threads that encode the row groups of one file share.
struct Layout {
    columns: Arc<Columns>,
    /// For each column, whether it holds instants rather than local times.
    has_offsets: Vec<bool>,
    schema: SchemaDescriptor,
    properties: Arc<WriterProperties>,
}

type RowGroup = Vec<(Bytes, ColumnCloseResult)>;

pub(super) fn encoder(columns: Arc<Columns>) -> Encoder {
    let is_checked = |(_, column): &(usize, ColumnType)| match column.of {
        Some(Type::Decimal) => column.scale.is_none(),
        of => matches!(of, Some(Type::Time | Type::DateTime)),
    };
    let checked = columns.types().iter().copied().enumerate().filter(is_checked).collect();
    Encoder { positional: true, ..Encoder::new(columns, Rows { checked }) }
}

impl RowWriter for Rows {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        for (index, column) in &self.checked {
            let text = row.get(*index);
            let (what, remedy) = if column.of == Some(Type::Decimal) {
                if Decimal::parse(text.as_bytes())
                    .is_none_or(|number| number.with_scale(USUAL_SCALE).is_some())
                {
                    continue;
                }
                (
                    "29 digits before the point and 9 after it",
                    "set the column's `scale` in `validate`",
                )
            } else {
                let fraction = text.split_once('.').unwrap_or_default().1;
                if fraction.bytes().take_while(u8::is_ascii_digit).count() <= 6 {
                    continue;
                }
                ("microseconds", "leave the column as text, or choose another `format`")
            };
            let cause = format!(
                "`{text}` does not fit the column {}, which holds {what} in Parquet",
                columns.shown(*index)
            );
            return Err(Fault::new(Code::BadData, cause, remedy));
        }
        packed::push(row, out);
        Ok(0)
    }
}

/// Writes a file of these rows. `out` must tag its own errors.
pub fn package(
    columns: &Arc<Columns>,
    rows: &Packed,
    compression: Compression,
    meter: &Meter,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let layout = Arc::new(Layout::new(columns, rows, compression)?);
    let (schema, properties) = (layout.schema.root_schema_ptr(), Arc::clone(&layout.properties));
    let mut file = SerializedFileWriter::new(out, schema, properties).map_err(fault)?;
    let mut append = |chunks: RowGroup| {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|(bytes, closed)| group.append_column(&bytes, closed))?;
        group.close().map(drop)
    };
    let (mut pool, mut blocks) = (Pool::new(pool::cores().min(MOST_AT_ONCE)), rows.blocks());
    while let Some(block) = blocks.next(ROW_GROUP)? {
        meter.check()?;
        let layout = Arc::clone(&layout);
        pool.push(1, move || layout.row_group(block));
        while let Some(group) = pool.due() {
            append(group?).map_err(fault)?;
        }
    }
    while let Some(group) = pool.wait() {
        append(group?).map_err(fault)?;
    }
    file.close().map(drop).map_err(fault)
}

impl Layout {
    fn new(columns: &Arc<Columns>, rows: &Packed, compression: Compression) -> Result<Self> {
        let has_offsets = find_offsets(columns, rows)?;
        let fields = (0..columns.len()).map(|index| {
            field(&columns.names()[index], columns.types()[index], has_offsets[index]).map(Arc::new)
        });
        let fields = fields.collect::<Result<_, _>>().map_err(fault)?;
        let schema =
            Schema::group_type_builder("schema").with_fields(fields).build().map_err(fault)?;
        let codec = match compression {
            Compression::Zstd => Codec::ZSTD(ZstdLevel::default()),
            Compression::Snappy => Codec::SNAPPY,
            Compression::None => Codec::UNCOMPRESSED,
        };
        // Statistics for each page would be held until the end of the file.
        let properties = (WriterProperties::builder().set_compression(codec))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let (schema, properties) =
            (SchemaDescriptor::new(Arc::new(schema)), Arc::new(properties.build()));
        Ok(Self { columns: Arc::clone(columns), has_offsets, schema, properties })
    }

    /// Encodes one column after the other. Each moves the places in `rows` on to the next.
    fn row_group(&self, Block { bytes, mut rows }: Block) -> Result<RowGroup> {
        let bytes = Bytes::from(bytes);
        let chunk = |index: usize| {
            let mut chunk = TrackedWrite::new(Vec::new());
            let pages = Box::new(SerializedPageWriter::new(&mut chunk));
            let mut writer =
                get_column_writer(self.schema.column(index), Arc::clone(&self.properties), pages);
            self.write_column(index, &bytes, &mut rows, &mut writer)?;
            let closed = writer.close().map_err(fault)?;
            Ok((chunk.into_inner().map_err(fault)?.into(), closed))
        };
        (0..self.columns.len()).map(chunk).collect()
    }

    fn write_column(
        &self,
        index: usize,
        bytes: &Bytes,
        rows: &mut [usize],
        writer: &mut ColumnWriter<'_>,
    ) -> Result<()> {
        let misfit = |cell: &Cell| {
            let (text, column) =
                (excerpt(cell.text(bytes).unwrap_or("")), self.columns.shown(index));
            let cause = format!(
                "`{text}` is unlike the other values in column {column}, and Parquet has one type for all"
            );
            Fault::new(
                Code::BadData,
                cause,
                "if only some times have an offset, set `timezone` in `validate`",
            )
        };
        let scale = self.columns.types()[index].scale.unwrap_or(USUAL_SCALE);
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => {
                write(writer, bytes, rows, |cell| match cell.value(bytes)? {
                    Some(Value::Boolean(truth)) => Ok(truth),
                    _ => Err(misfit(cell)),
                })
            }
            ColumnWriter::DoubleColumnWriter(writer) => {
                write(writer, bytes, rows, |cell| match cell.value(bytes)? {
                    Some(Value::Float(number)) => Ok(number),
                    _ => Err(misfit(cell)),
                })
            }
            ColumnWriter::Int32ColumnWriter(writer) => {
                write(writer, bytes, rows, |cell| match cell.value(bytes)? {
                    Some(Value::Date(date)) => {
                        Ok((date.duration_since(EPOCH.date()).as_secs() / 86_400) as i32)
                    }
                    _ => Err(misfit(cell)),
                })
            }
            ColumnWriter::Int64ColumnWriter(writer) => {
                write(writer, bytes, rows, |cell| match cell.value(bytes)? {
                    Some(Value::Integer(number)) => Ok(number),
                    Some(Value::Time(time)) => {
                        Ok(time.duration_since(Time::midnight()).as_micros() as i64)
                    }
                    Some(Value::DateTime(time, offset))
                        if offset.is_some() == self.has_offsets[index] =>
                    {
                        let ahead = offset.unwrap_or(Offset::UTC).duration_since(Offset::UTC);
                        Ok((time.duration_since(EPOCH) - ahead).as_micros() as i64)
                    }
                    _ => Err(misfit(cell)),
                })
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                // The values share one buffer, which spares an allocation for each.
                let mut all = Vec::with_capacity(rows.len() * size_of::<i128>());
                for cell in rows
                    .iter()
                    .map(|at| Cell::read(bytes, &mut at.clone()))
                    .filter(|cell| !cell.is_null())
                {
                    let number = Decimal::parse(&bytes[cell.text.clone()])
                        .and_then(|number| number.with_scale(scale));
                    all.extend_from_slice(
                        &number.ok_or_else(|| misfit(&cell))?.units.to_be_bytes(),
                    );
                }
                let mut all = Bytes::from(all);
                write(writer, bytes, rows, |_| {
                    Ok(ByteArray::from(all.split_to(size_of::<i128>())).into())
                })
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                write(writer, bytes, rows, |cell| Ok(bytes.slice(cell.text.clone()).into()))
            }
            _ => unreachable!("`field` makes no other type"),
        }
    }
}

/// Writes the next cell of each row.
fn write<T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    bytes: &[u8],
    rows: &mut [usize],
    mut convert: impl FnMut(&Cell) -> Result<T::T>,
) -> Result<()> {
    let (mut values, mut levels) = (Vec::with_capacity(STEP), Vec::with_capacity(STEP));
    for rows in rows.chunks_mut(STEP) {
        values.clear();
        levels.clear();
        for at in rows {
            let cell = Cell::read(bytes, at);
            levels.push(i16::from(!cell.is_null()));
            if !cell.is_null() {
                values.push(convert(&cell)?);
            }
        }
        writer.write_batch(&values, Some(&levels), None).map_err(fault)?;
    }
    Ok(())
}

/// Without a `timezone`, the first value of a `datetime` column says whether it has offsets.
fn find_offsets(columns: &Columns, rows: &Packed) -> Result<Vec<bool>> {
    let known = |column: &ColumnType| {
        (column.is_zoned || column.of != Some(Type::DateTime)).then_some(column.is_zoned)
    };
    let mut found: Vec<Option<bool>> = columns.types().iter().map(known).collect();
    let mut blocks = rows.blocks();
    while found.contains(&None)
        && let Some(Block { bytes, rows }) = blocks.next(64 << 10)?
    {
        for mut at in rows {
            for has_offset in &mut found {
                let cell = Cell::read(&bytes, &mut at);
                if has_offset.is_none()
                    && let Some(Value::DateTime(_, offset)) = cell.value(&bytes)?
                {
                    *has_offset = Some(offset.is_some());
                }
            }
        }
    }
    Ok(found.into_iter().map(|has_offset| has_offset == Some(true)).collect())
}

fn field(name: &str, column: ColumnType, has_offsets: bool) -> Result<Schema, ParquetError> {
    let of = |physical, logical| {
        Schema::primitive_type_builder(name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical)
    };
    let field = match column.of {
        None => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Some(Type::Integer) => of(Physical::INT64, None),
        Some(Type::Float) => of(Physical::DOUBLE, None),
        Some(Type::Boolean) => of(Physical::BOOLEAN, None),
        Some(Type::Date) => of(Physical::INT32, Some(LogicalType::Date)),
        Some(Type::Time) => of(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        Some(Type::DateTime) => {
            of(Physical::INT64, Some(LogicalType::timestamp(has_offsets, TimeUnit::MICROS)))
        }
        Some(Type::Decimal) => {
            let (scale, digits) =
                (column.scale.unwrap_or(USUAL_SCALE).into(), Decimal::DIGITS.into());
            of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, digits)))
                .with_length(size_of::<i128>() as i32)
                .with_scale(scale)
                .with_precision(digits)
        }
    };
    field.build()
}

fn fault(error: ParquetError) -> Fault {
    Fault::inside(&error).unwrap_or_else(|| {
        Fault::new(
            Code::Unknown,
            format!("cannot write Parquet: {error}"),
            "if this goes on, report it as a bug in dropwright",
        )
    })
}
