//! The planes between the effects of a chain, and their textures, which take turns.

use planelink::{Format, Link, Plane, PlaneDesc, Resource, Result};

/// What a texture between two effects must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wanted {
    pub format: Format,
    pub size: [u32; 2],
    /// The program's own plane whose used size it has in each frame.
    pub sized_like: Option<Plane>,
    /// Both effects are steps of one work.
    pub is_within_work: bool,
}

struct Texture {
    wanted: Wanted,
    resource: Resource,
    /// The plane through which it is written, and the one through which it is read. Within one work they are the same.
    planes: [Plane; 2],
}

/// Planes that are given up stay on the link until [`Between::remove_unused`], since another process may know them.
#[derive(Default)]
pub struct Between {
    textures: Vec<Texture>,
    unused: Vec<Plane>,
}

/// A format with at least the precision of both ends, which effects treat as they do the source's.
pub fn format_for(source: Format, output: Format) -> Format {
    match source {
        _ if source != source.without_srgb() => source,
        Format::Rgba8Unorm | Format::Bgra8Unorm | Format::Rgb10A2Unorm => Format::Rgba16Unorm,
        Format::R8Unorm => Format::R16Unorm,
        Format::Rg8Unorm => Format::Rg16Unorm,
        Format::Rgba16Float | Format::Rg11B10Float if output == Format::Rgba32Float => output,
        Format::Rg11B10Float => Format::Rgba16Float,
        _ if source.is_depth() => Format::R32Float,
        _ => source,
    }
}

impl Between {
    /// The planes to write and to read a texture by, which is none of those that `busy` planes have.
    ///
    /// Where `known` has either plane, that one is resized and serves again.
    pub fn take(
        &mut self,
        link: &mut Link,
        wanted: Wanted,
        busy: &[Plane],
        known: [Option<Plane>; 2],
    ) -> Result<[Plane; 2]> {
        let is_free =
            |texture: &&Texture| texture.wanted == wanted && !texture.planes.iter().any(|plane| busy.contains(plane));
        if let Some(texture) = self.textures.iter().find(is_free).filter(|_| known == [None; 2]) {
            return Ok(texture.planes);
        }
        let Wanted { format, size: [width, height], .. } = wanted;
        let resource = link.texture(format, width, height)?;
        let mut plane = |known: Option<Plane>, desc| {
            let plane = known.map_or_else(|| link.plane(desc), Ok)?;
            self.unused.retain(|unused| *unused != plane);
            Ok::<_, planelink::Error>(plane)
        };
        let planes = match wanted.is_within_work {
            true => [plane(None, PlaneDesc::temporary("between effects", format, width, height))?; 2],
            false => [
                plane(known[0], PlaneDesc::output("output", format, width, height))?,
                plane(known[1], PlaneDesc::input("colour", format, width, height))?,
            ],
        };
        self.textures.push_mut(Texture { wanted, resource, planes }).bind(link).map(|()| planes)
    }

    /// Gives each texture the size that the plane which it follows has now.
    pub fn resize(&mut self, link: &mut Link) -> Result<()> {
        for texture in &mut self.textures {
            let size = texture.wanted.sized_like.map_or(Ok(texture.wanted.size), |plane| link.plane_size(plane))?;
            if size != texture.wanted.size {
                texture.resource = link.texture(texture.wanted.format, size[0], size[1])?;
                texture.wanted.size = size;
                texture.bind(link)?;
            }
        }
        Ok(())
    }

    /// Gives up all textures.
    pub fn clear(&mut self) {
        self.unused.extend(self.textures.drain(..).flat_map(|texture| texture.planes));
        self.unused.dedup();
    }

    /// Removes the planes that were given up, but for those in `kept`.
    pub fn remove_unused(&mut self, link: &mut Link, kept: &[Plane]) -> Result<()> {
        self.unused.extract_if(.., |plane| !kept.contains(plane)).try_for_each(|plane| link.remove(plane))
    }
}

impl Texture {
    fn bind(&self, link: &mut Link) -> Result<()> {
        let Wanted { size: [width, height], sized_like, .. } = self.wanted;
        self.planes.into_iter().try_for_each(|plane| {
            link.resize(plane, width, height)?;
            link.keep_bound(plane, &self.resource, sized_like)
        })
    }
}
