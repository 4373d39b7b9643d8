//! The sections and symbols of a GPU module's ELF file, once all of it is known to lie within its bytes.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Machine, SectionType, SymbolType};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, SectionTable, Sym};

type Header = FileHeader64<LE>;

pub const MAGIC: &[u8] = &elf::ELFMAG;

pub struct Elf<'a> {
    pub machine: Machine,
    pub sections: Vec<Section<'a>>,
    bytes: &'a [u8],
    table: SectionTable<'a, Header>,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: SectionType,
    pub data: &'a [u8],
    /// It counts even where the section takes no room in the file.
    pub size: u64,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub kind: SymbolType,
    pub other: u8,
    pub value: u64,
}

/// What a file is for, whether or not the rest of it is sound.
pub fn machine(bytes: &[u8]) -> Option<Machine> {
    Some(Header::parse(bytes).ok()?.e_machine(LE))
}

impl<'a> Elf<'a> {
    /// Fails unless every table, segment and section lies within `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, &'static str> {
        if bytes.get(4..6).is_some_and(|class| class != [elf::ELFCLASS64.0, elf::ELFDATA2LSB.0]) {
            return Err("this ELF file is not 64-bit little-endian, so it is not a GPU module");
        }
        Self::read(bytes).ok_or("the ELF file is truncated or damaged; rebuild it")
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let header = Header::parse(bytes).ok()?;
        let (segments, table) = (header.program_headers(LE, bytes).ok()?, header.sections(LE, bytes).ok()?);
        // The library passes over a table at offset 0, but a driver may follow the header's counts.
        let counts = [header.e_phnum(LE), header.e_shnum(LE)].map(usize::from);
        if table.is_empty() || counts != [segments.len(), table.len()] {
            return None;
        }
        segments.iter().try_for_each(|segment| segment.data(LE, bytes).ok().map(drop))?;
        let sections = table.iter().map(|section| {
            let kind = section.sh_type(LE);
            let data = match section.data(LE, bytes) {
                // NVIDIA has types of its own that take no room in the file.
                Err(_) if kind.0 > elf::SHT_LOPROC => &[],
                data => data.ok()?,
            };
            Some(Section { name: table.section_name(LE, section).ok()?, kind, data, size: section.sh_size(LE) })
        });
        Some(Self { machine: header.e_machine(LE), sections: sections.collect::<Option<_>>()?, bytes, table })
    }

    pub fn symbols(&self) -> Option<Vec<Symbol<'a>>> {
        let table = self.table.symbols(LE, self.bytes, elf::SHT_SYMTAB).ok().filter(|table| !table.is_empty())?;
        let symbols = table.iter().map(|symbol| {
            let name = table.symbol_name(LE, symbol).ok()?;
            Some(Symbol { name, kind: symbol.st_type(), other: symbol.st_other().0, value: symbol.st_value(LE) })
        });
        symbols.collect()
    }

    /// The contents of the first note of a type.
    pub fn note(&self, kind: u32) -> Option<&'a [u8]> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let mut notes =
            sections.flat_map(|section| NoteIterator::<Header>::new(LE, 4, section.data)).flatten().flatten();
        notes.find(|note| note.n_type(LE).0 == kind).map(|note| note.desc())
    }

    /// The names of its variables, without AMD's kernel descriptors and NVIDIA's own bookkeeping.
    pub fn variables(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        const CUDA_OBJECT: SymbolType = SymbolType(elf::STT_LOPROC);
        let objects =
            self.symbols().into_iter().flatten().filter(|symbol| matches!(symbol.kind, elf::STT_OBJECT | CUDA_OBJECT));
        let names = objects.filter_map(|symbol| str::from_utf8(symbol.name).ok());
        names.filter(|name| !name.ends_with(".kd") && !name.starts_with(".nv."))
    }
}

impl Section<'_> {
    /// The index of the symbol in each of its relocations, if it holds any.
    pub fn relocated_symbols(&self) -> Vec<u32> {
        fn entries<T: object::Pod>(data: &[u8]) -> &[T] {
            object::slice_from_bytes(data, data.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
        }
        match self.kind {
            elf::SHT_REL => entries::<elf::Rel64<LE>>(self.data).iter().map(|entry| entry.r_sym(LE)).collect(),
            elf::SHT_RELA => entries::<elf::Rela64<LE>>(self.data).iter().map(|entry| entry.r_sym(LE, false)).collect(),
            _ => Vec::new(),
        }
    }
}
